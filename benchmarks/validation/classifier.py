"""The tables of docs/validation/regression.md, which `make validate` writes."""

import warnings

from sklearn import datasets
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cuewise import BayesianLogisticClassifier, learning, priors

MODELS = {
    "cuewise": BayesianLogisticClassifier(random_state=0),
    "LogisticRegressionCV": make_pipeline(
        StandardScaler(), LogisticRegressionCV(scoring="neg_log_loss", max_iter=5000)
    ),
}

# Three chains of 100,000 sweeps, with the first 10,000 dropped and every tenth kept.
PAPER = {"sampler": "gibbs", "n_chains": 3, "n_warmup": 10_000, "n_draws": 9000, "thin": 10}


def held_out(rng):
    """Log loss over five folds of scikit-learn's bundled data."""
    warnings.simplefilter("ignore")  # cuewise's own verdicts are counted below
    options = {"cv": StratifiedKFold(5, shuffle=True, random_state=0), "scoring": "neg_log_loss"}
    for name in ("iris", "wine", "breast_cancer", "digits"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        ours, theirs = (cross_validate(model, X, y, **options, return_estimator=True) for model in MODELS.values())
        gap = theirs["test_score"] - ours["test_score"]
        yield {
            "data": name.replace("_", " "),
            "`BayesianLogisticClassifier`": f"{-ours['test_score'].mean():.3f}",
            "`LogisticRegressionCV`": f"{-theirs['test_score'].mean():.3f}",
            "difference ± its standard error": f"{gap.mean():+.3f} ± {gap.std(ddof=1) / 5**0.5:.3f}",
            "fits that converged": f"{sum(fit.converged_ for fit in ours['estimator'])} of 5",
        }


def paper(rng):
    """The smallest effective sample size of each fit, under the paper's Gibbs settings."""
    warnings.simplefilter("ignore")  # that some mix slowly is the finding
    twenty = [learning.twenty_feature_task(random_state=rng)]
    two = [learning.two_feature_task(variances, random_state=rng) for variances in [(1, 1), (25, 1), (1, 25)]]
    for title, tasks, strategy, sd in (
        ("The two-feature task", two, "ideal", 100),
        ("Twenty features, the learner", twenty, "learning", 100),
        ("Twenty features, the ideal observer", twenty, "ideal", 2**0.5),
    ):
        model = BayesianLogisticClassifier(priors.Normal(sd), fit_intercept=False, random_state=rng, **PAPER)
        smallest = [
            model.fit(block[task.features], block.response).summary()[["ess_bulk", "ess_tail"]].min(axis=None)
            for task in tasks
            for _, block in learning.simulate_observer(task, strategy=strategy, random_state=rng).groupby("block")
        ]
        yield {
            "fits, on simulated data": title,
            "of 27,000 draws kept": f"{min(smallest):,.0f} to {max(smallest):,.0f}",
        }


TABLES = (held_out, paper)
