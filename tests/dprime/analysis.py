"""From trials to each observer's d′."""

import numpy as np
from scipy.stats import norm

from cuewise import _table
from cuewise._analysis.fitting import ObserverFit, Unit, collect, fit_each, notes_of
from cuewise._analysis.notes import as_text
from cuewise._analysis.provenance import recorded
from cuewise._core.errors import UnusableError
from cuewise._table import TrialTable
from dprime.result import AT_CEILING, EXCLUSIONS, SENSITIVITY, SensitivityResult


@recorded
def analyze_sensitivity(
    trials, *, response, signal, condition, observer=None, confidence=0.95, n_jobs=None, random_state=None
):
    rows = TrialTable(trials, observer=observer, condition=condition)
    rows.require_observer([response, signal, condition])
    said_yes = rows.read_response(response).successes
    has_signal = _table.numeric(rows.table, signal) > 0

    units = []
    for label, cells in zip(rows.observers, rows.cells(), strict=True):
        for place, own in cells.items():
            labels = {"observer": label, "condition": rows.conditions[place]}
            units.append(Unit(labels, (said_yes[own], has_signal[own])))
    fits = fit_each(fit_cell, units, confidence, n_jobs=n_jobs, verbose="auto")
    return SensitivityResult(
        sensitivity=collect(SENSITIVITY, fits),
        exclusions=EXCLUSIONS.build(rows.exclusions()),
        options={"analysis": "sensitivity", "confidence": confidence} | rows.names(),
        _notes=[note.stored() for note in notes_of(fits)],
        _observer_columns=rows.observer_columns(),
    )


def fit_cell(data, confidence, seed):
    said_yes, has_signal = data
    n = np.array([has_signal.sum(), (~has_signal).sum()])
    if not n.all():
        raise UnusableError("it needs trials both with and without the signal")
    n_yes = np.array([said_yes[has_signal].sum(), said_yes[~has_signal].sum()])
    rates = (n_yes + 0.5) / (n + 1)  # hits, and false alarms
    z = norm.ppf(rates)
    d_prime = z[0] - z[1]
    se = np.sqrt(np.sum(rates * (1 - rates) / (n * norm.pdf(z) ** 2)))
    low, high = norm.interval(confidence, d_prime, se)

    notes = [AT_CEILING.note()] if n_yes[0] == n[0] else []
    row = {"n": n.sum(), "d_prime": d_prime, "low": low, "high": high, "se": se, "note": as_text(notes)}
    return ObserverFit({SENSITIVITY.name: [row]}, notes)
