"""Held-out log loss of the default classifier and of LogisticRegressionCV, on scikit-learn's bundled data sets."""

import warnings

from sklearn import datasets
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cuewise import BayesianLogisticClassifier

MODELS = {
    "cuewise": BayesianLogisticClassifier(random_state=0),
    "LogisticRegressionCV": make_pipeline(
        StandardScaler(), LogisticRegressionCV(scoring="neg_log_loss", max_iter=5000)
    ),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")  # cuewise's own verdicts are counted below
    for name in ("iris", "wine", "breast_cancer", "digits"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        options = {
            "cv": StratifiedKFold(5, shuffle=True, random_state=0),
            "scoring": "neg_log_loss",
            "return_estimator": True,
        }
        ours, theirs = (cross_validate(model, X, y, **options) for model in MODELS.values())
        gap = theirs["test_score"] - ours["test_score"]
        print(
            f"{name}: cuewise {-ours['test_score'].mean():.3f}, "
            f"LogisticRegressionCV {-theirs['test_score'].mean():.3f}, "
            f"difference {gap.mean():+.3f} ± {gap.std(ddof=1) / 5**0.5:.3f}; "
            f"{sum(fit.converged_ for fit in ours['estimator'])} of 5 converged; "
            f"{ours['fit_time'].mean():.2f} s and {theirs['fit_time'].mean():.2f} s a fit",
            flush=True,
        )
