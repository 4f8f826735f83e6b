"""The job that a worker runs: fitting some of the rivals to one observer, and seeing how well each fits."""

from collections.abc import Sequence

import numpy as np

from cuewise.cues._models import adequacy, own_responses, own_stimuli
from cuewise.cues._models.fitting.fit import ModelFit, SearchOptions, price_of_parameter, scored
from cuewise.cues._models.fitting.notes import IMPOSSIBLE
from cuewise.cues._models.fitting.nuisances import Searches
from cuewise.cues._models.fitting.own_likelihood import LEAST_LIKELIHOOD, OwnLikelihood, OwnModelError
from cuewise.cues._models.fitting.search import search
from cuewise.cues._models.observer_data import ObserverData
from cuewise.cues._models.rivals import Rival

_N_KEPT_DRAWS = 10  # of each trial's response, for the figures


def fit_models(
    rivals: Sequence[Rival], data: ObserverData, options: SearchOptions, seed: np.random.SeedSequence
) -> list[ModelFit]:
    """A search that fails comes back with its reason, so that it loses no other fit."""
    fits = []
    searches: dict[int, Searches] = {}  # by the identity of the list of parameters
    for rival in rivals:
        try:
            if rival.is_own:
                fits.append(_fit_own(rival, data, options, seed))
                continue
            assert data.cells is not None
            price = price_of_parameter(options.score, data.n_trials)
            of_shape = searches.setdefault(id(rival.space), Searches(data.cells, rival.space, options.n_starts, price))
            _, likelihood, found = of_shape.best(rival.model)
            fit = scored(likelihood, found, options, seed)
            if options.is_full and fit.point is not None:
                fit = fit._replace(shortfall=adequacy.shortfall_of_built_in(likelihood, fit.point))
            fits.append(fit)
        except OwnModelError:
            raise
        except (ArithmeticError, MemoryError, ValueError) as error:
            fits.append(ModelFit({}, reason_not_fitted=f"the fit failed ({error})"))
    return fits


def _fit_own(rival: Rival, data: ObserverData, options: SearchOptions, seed: np.random.SeedSequence) -> ModelFit:
    assert data.own is not None
    likelihood = OwnLikelihood(rival.name, rival.model.likelihood, data.own, rival.space)
    if options.is_full:
        own_responses.audit(likelihood, (likelihood.transform.low + likelihood.transform.high) / 2)
    fit = scored(likelihood, search(likelihood, {}, options.n_starts), options, seed)
    if not options.is_full or fit.point is None:
        return fit

    point = fit.point
    fit = fit._replace(by_trial=likelihood.by_trial(point))
    if fit.by_trial.min() <= LEAST_LIKELIHOOD:
        fit = fit._replace(notes=[*fit.notes, IMPOSSIBLE.note()])
    distributions = own_responses.distributions(likelihood, point, must_be_whole=data.cells is not None)
    responder = own_responses.Responder(likelihood, point, rival.model.simulate, distributions)
    if not responder.can_respond:
        return fit

    rng = np.random.default_rng(0)  # so that a fit involves no chance
    expected, replicates = responder.expected(rng), responder.draws(rng, adequacy.N_REPLICATES)
    if cells := data.cells:
        sortings = [adequacy.like_cells(cells.kind, cells.first_stimulus, cells.conflict)[data.cell_of_trial]]
    else:
        sortings = list(own_stimuli.like_trials(data.own, data.stimuli, expected))
    predictions = {"expected": expected, "draws": replicates[:_N_KEPT_DRAWS].copy()}
    return fit._replace(shortfall=adequacy.shortfall_of_own(data.own, replicates, sortings), predictions=predictions)
