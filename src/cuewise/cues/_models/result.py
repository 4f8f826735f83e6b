"""Fitted observer models, and the questions that they answer."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._analysis.result import Findings, Reportable, left_out
from cuewise._analysis.tables import table_of
from cuewise._core import checks, seeding
from cuewise._core.errors import NothingToDrawError, OptionError, named
from cuewise._core.progress import Progress, Verbose, run_jobs
from cuewise._core.storage import Stored
from cuewise._core.text import plural
from cuewise._core.typing import Floats, RandomState
from cuewise.cues._models import predictions
from cuewise.cues._models import text as words
from cuewise.cues._models.fitting.cells import ObserverCells
from cuewise.cues._models.fitting.fit import Effort
from cuewise.cues._models.fitting.parameters import Parameters
from cuewise.cues._models.fitting.strategies import SETTINGS, TASKS, UNITY
from cuewise.cues._models.recovery import chosen_for_replica

RECOVERED = "model observer sits_on chosen"


@dataclass(eq=False, repr=False)
class ModelResult(Stored, Reportable, home="cuewise.cues"):
    """Rival models of each observer, and their standing in the group.

    Attributes
    ----------
    fits : DataFrame
        A row for each ``observer`` and ``model``: its ``log_likelihood``, the ``n_parameters`` that the design can tell
        apart, ``aic``, ``bic`` and ``cv_log_likelihood``. ``behind`` is the distance from the observer's best model by
        the chosen score, in nats (half a difference of BIC). ``n_agreeing`` of ``n_starts`` reached the peak.
        ``sits_on`` names the nested model that the fit has become, if any, and ``note`` says why a fit is missing.
    parameters : DataFrame
        Each ``parameter``'s ``estimate``, from ``low`` to ``high``. Where it is not ``identified``, the ``note`` says
        why, and an end that the data do not set is zero, infinite or blank.
    group : DataFrame
        For each ``model``: the observers that it fits best (``n_best``), its ``frequency`` in the population from
        ``low`` to ``high``, the probability that it is the commonest (``exceedance``), and that probability allowing
        for the chance that all are equally common (``protected_exceedance``).
    families : DataFrame
        The same for each ``family``, so that the four kinds of causal inference do not split their share. It is
        empty if only one family was fitted.
    separations : DataFrame
        For each observer, the nats by which a ``model``'s predictions differ from those of another (``versus``).
    recovered : DataFrame
        After `recovery`, the model ``chosen`` for each simulated data set.
    exclusions : DataFrame
        Every trial that no fit rests on, counted by observer, condition and reason.
    options : dict
        How the models were fitted. ``left_out`` maps the models that the design cannot fit to the reason.
    """

    fits: pd.DataFrame
    parameters: pd.DataFrame
    group: pd.DataFrame
    families: pd.DataFrame
    separations: pd.DataFrame
    recovered: pd.DataFrame
    exclusions: pd.DataFrame
    options: dict[str, Any]
    _space: dict[str, Any]  # a Parameters
    _observers: list[dict[str, Any]]  # each one's label, cells, and by model its peak and what that sits on

    def recovery(
        self,
        n_simulations: int = 20,
        *,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: Verbose = "auto",
    ) -> pd.DataFrame:
        """Simulate each fitted model in this design, refit them all, and see which one wins.

        The result keeps the outcome in `recovered`, so its summary, figures and report include it from then on.

        Parameters
        ----------
        n_simulations : int, default 20
            Data sets for each model. They take the observers' trials and fitted parameters in turn.
        n_jobs, random_state, verbose
            As in `compare_models`.

        Returns
        -------
        DataFrame
            The confusion matrix: the share of each row's data sets that was given to each column's model.
        """
        checks.whole("n_simulations", n_simulations, high=100_000)
        random_state = seeding.repeatable(random_state)
        models, score, space = self.options["models"], self.options["score"], Parameters(**self._space)
        if len(models) < 2:
            raise OptionError("A recovery needs two or more ", named("models"), ".")
        effort = Effort(self.options["n_starts"], self.options["n_folds"] * (score == "cv"), None)
        ordered = [self._observers[j] for j in _table.fixed_order([own["label"] for own in self._observers])]
        sources = [
            (model, fitted[turn % len(fitted)])
            for model in models
            if (fitted := [own for own in ordered if model in own["points"]])
            for turn in range(n_simulations)
        ]
        jobs = (
            (model, own["points"][model], models, ObserverCells(**own["cells"]), space, effort, score, seed)
            for (model, own), seed in zip(sources, seeding.seed_sequence(random_state).spawn(len(sources)), strict=True)
        )
        rows = []
        with Progress(len(sources), "Data sets", verbose) as progress:
            for (model, own), chosen in zip(sources, run_jobs(chosen_for_replica, jobs, n_jobs), strict=True):
                rows.append(
                    {"model": model, "observer": own["label"], "sits_on": own["sits_on"][model], "chosen": chosen}
                )
                progress.update()
        self.recovered = table_of(rows, RECOVERED)
        code = self.options["call"]["code"].partition("\nresult.recovery")[0]
        self.options["call"]["code"] = f"{code}\nresult.recovery({n_simulations}, random_state={random_state})"
        return self._confusion()

    def predict(self, *, observer: Hashable | None = None) -> pd.DataFrame:
        """Give the mean response on combined trials at each conflict, in the data and under each model.

        Parameters
        ----------
        observer : optional
            The observer whose trials to take; by default those of everyone who has every fit, pooled.

        Returns
        -------
        DataFrame
            By ``task``, ``condition``, ``reported`` cue, ``conflict`` (the other cue less that one) and ``model``,
            "data" among them: ``n`` trials, their mean ``response`` and its ``se``. A response is the share of
            positive answers, or the setting less the reported cue. More than 11 conflicts are pooled into nine bins.
        """
        rows = self._responses(observer)
        rows = rows.assign(total=rows["n"] * rows["response"], square=rows["n"] * rows["response"] ** 2)
        keys = ["task", "condition", "reported", "conflict", "model"]
        sums = rows.groupby(keys, observed=True)[["n", "total", "square"]].sum().reset_index()
        mean = sums["total"] / sums["n"]
        variance = np.where(sums["task"] == SETTINGS, sums["square"] / sums["n"] - mean**2, mean * (1 - mean))
        se = np.where(sums["model"] == predictions.DATA, np.sqrt(np.maximum(variance, 0) / sums["n"]), np.nan)
        return self._named(sums[keys]).assign(n=sums["n"].round().astype(int), response=mean, se=se)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Give the tables that have rows.

        Returns
        -------
        dict of DataFrame
        """
        found = {name: getattr(self, name) for name in ("group", "families", "fits", "parameters", "separations")}
        found |= {"predictions": self.predict(), "exclusions": self.exclusions}
        if len(self.recovered):
            found["recovery"] = self._confusion().rename_axis(columns=None).reset_index()
        return {name: table for name, table in found.items() if len(table)}

    def _findings(self) -> Findings:
        groups = self.fits.groupby("observer", sort=False)
        return Findings(
            words.group(self.group, self.families, self.separations, self.options),
            [],
            {label: [words.observer(label, fits, len(groups) == 1)] for label, fits in groups},
            words.confusions(self.separations, self.recovered)
            + words.cautions(self.fits, self.parameters, self.options),
            left_out(self.exclusions),
        )

    def methods(self) -> str:
        """Describe the analysis in a paragraph for a paper.

        Returns
        -------
        str
        """
        return words.methods(self.options, int(self.group["n_best"].sum()) > 1, len(self.recovered))

    def __repr__(self) -> str:
        sizes = plural(len(self.options["models"]), "model"), plural(len(self._observers), "observer")
        return f"<ModelResult of {sizes[0]} and {sizes[1]}. See .summary(), .fits, .group and .parameters>"

    def _confusion(self) -> pd.DataFrame:
        models = self.options["models"]
        shares = pd.crosstab(self.recovered["model"], self.recovered["chosen"], normalize="index")
        return shares.reindex(index=models).reindex(columns=models, fill_value=0.0)

    def _responses(self, observer: Hashable | None) -> pd.DataFrame:
        """Give `predictions.responses` with its conflicts binned, for one observer or all those with every fit."""
        if observer is not None and observer not in (known := list(dict.fromkeys(self.fits["observer"]))):
            raise _table.unknown("observer", observer, known)
        chosen = [own for own in self._observers if observer is None or own["label"] == observer]
        most = max((len(own["points"]) for own in chosen), default=0)
        if not most:
            raise NothingToDrawError(f"Observer {observer!r} has no fit.")
        space, chosen = Parameters(**self._space), [own for own in chosen if len(own["points"]) == most]
        rows = pd.concat(
            [predictions.responses(ObserverCells(**own["cells"]), space, own["points"], len(chosen)) for own in chosen],
            ignore_index=True,
        )
        shown: Floats = predictions.levels(rows.loc[rows["model"] == predictions.DATA, "conflict"].to_numpy())
        return rows.assign(conflict=predictions.nearest(rows["conflict"].to_numpy(), shown))

    def _named(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Turn the numbers of tasks, conditions and cues into the user's labels."""
        conditions, cues = (pd.Series(self.options[name], dtype=object) for name in ("conditions", "cues"))
        return rows.assign(
            task=np.array(TASKS)[rows["task"]],
            condition=conditions.to_numpy()[rows["condition"]],
            reported=np.where(rows["task"] == UNITY, None, cues.to_numpy()[rows["reported"]]),
            model=rows["model"].astype(str),
        )
