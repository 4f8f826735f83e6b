"""Analyse simulated cue-combination experiments, and draw every figure.

Run ``python examples/cue_combination.py [FOLDER]``. The figures go to FOLDER, by default ``figures``.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from cuewise import cues, plot

# The design of Oruç, Maloney & Landy (2003): two levels each of texture and linear perspective.
SIGMAS = {"T1": 1.04, "T2": 0.85, "L1": 1.44, "L2": 1.25}
COMBINED = {f"{texture}+{lines}": (texture, lines) for texture in ("T1", "T2") for lines in ("L1", "L2")}
COLUMNS = {"response": "response", "condition": "condition", "observer": "observer"}


def slant_settings() -> cues.CueResult:
    """Five observers, each named after their strategy, set a slant to 75 degrees."""
    strategies = ["optimal", "correlated", "best-cue", "worst-cue", "switching"]
    trials = pd.concat(
        cues.simulate_settings(
            SIGMAS, combined=COMBINED, strategy=name, n_trials=140, targets=75, random_state=seed
        ).assign(observer=name)
        for seed, name in enumerate(strategies)
    )
    trials["response"] = 75 + (trials["response"] - 75) * (1 + 3 * 0.85 ** trials["block"])  # they start out clumsy
    return cues.analyze_settings(trials, **COLUMNS, target=75, block="block", practice_blocks=20, random_state=0)


def heading_choices() -> cues.CueResult:
    """Twelve optimal observers judge a heading, from cues that sometimes conflict."""
    sigmas = {"visual": 3.0, "vestibular": 4.0}
    trials = cues.simulate_choices(
        sigmas, intervals=1, n_observers=12, spread=0.3, conflicts=[-6, -3, 0, 3, 6], random_state=0
    )
    stimulus = {cue: f"stimulus_{cue}" for cue in sigmas}
    return cues.analyze_choices(trials, **COLUMNS, stimulus=stimulus, intervals=1, random_state=0)


def main(folder: Path) -> None:
    settings, choices = slant_settings(), heading_choices()
    power = cues.power({"A": 1.0, "V": 1.3}, n_observers=[1, 4, 8], n_experiments=50, random_state=0)
    print("Simulated settings", settings.summary(), "Simulated choices", choices.summary(), sep="\n\n")
    figures = {
        "weights": plot.reliability_by_weight([1, 2], correlation=[0, 0.3]),
        "negative-weights": plot.reliability_by_weight([0.5, 2], correlation=[0, 0.9], nonnegative=False),
        "regions": plot.reliability_regions(settings, observer="optimal"),
        "learning-curve": plot.setting_errors(settings, observer="optimal"),
        "efficiencies": plot.efficiencies(settings, correlated=True),
        "predicted-sigmas": plot.predicted_sigmas(settings),
        "psychometric-curves": plot.psychometric_curves(choices),
        "predicted-weights": plot.predicted_weights(choices),
        "weights-by-conflict": plot.weights_by_conflict(choices),
        "power": plot.power_curves(power),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, ax in figures.items():
        ax.figure.suptitle("Theory" if name in ("weights", "negative-weights") else "Simulated observers")
        ax.figure.savefig(folder / f"{name}.png", dpi=150)
        plt.close(ax.figure)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "figures"))
