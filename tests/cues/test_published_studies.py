"""Four public studies, from their files to the group's tables. The expected values come from independent fits."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

from cuewise import cues, plot

pytestmark = pytest.mark.filterwarnings("ignore:.*wild settings")
HOMING = {"response": ["x", "y"], "condition": ["condition", "body_rotation"], "observer": "observer", "cutoff": None}
ROTATIONS = {
    (name, turn): (("landmark", None), ("self-motion", turn)) for turn in ("no", "yes") for name in ("both", "conflict")
}
LANDMARKS = {"landmark": ["conflict_x", "conflict_y"], "self-motion": 0}


def column(table, name, conditions):
    values = dict(zip(table["condition"], table[name], strict=True))
    return [values[condition] for condition in conditions]


def test_heading_choices(data):
    levels = 0.25, 0.37, 0.7
    combined = {("combined", c): (("visual", c), ("vestibular", 0)) for c in levels}
    columns = {
        "response": "right",
        "stimulus": "heading",
        "condition": ["condition", "coherence"],
        "observer": "observer",
    }
    result = cues.analyze_choices(
        data("heading-choices"), **columns, combined=combined, intervals=1, lapse=0, random_state=0
    )
    sigmas = column(result.group_conditions, "sigma", [*combined, *(("visual", c) for c in levels), ("vestibular", 0)])
    # These are plain maximum likelihood's, which the penalty raises by up to 1%.
    assert sigmas == pytest.approx([6.16, 5.66, 3.96, 13.24, 5.97, 3.11, 6.34], rel=0.015)
    assert result.group_combinations.efficiency.tolist() == pytest.approx([75, 53, 48], abs=1.5)
    ax = plot.group_sigmas(result)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        "visual",
        "vestibular 0",
        "Combined",
        "Optimal",
    ]
    drawn = [line.get_ydata()[0] for line in ax.lines if line.get_marker() == "D"]
    assert drawn == pytest.approx(sigmas[:3])
    plt.close("all")


@pytest.mark.slow
def test_heading_conflicts(data):
    combined = {("combined", level): (("visual", level), ("vestibular", None)) for level in (1, 2, 3)}
    result = cues.analyze_choices(
        data("heading-conflicts"), response="response_code", missed=[0, 4, 5], condition=["condition", "noise_level"],
        stimulus={"visual": "vis_deg", "vestibular": "vest_deg"}, observer="observer", combined=combined, intervals=1,
        lapse=0, max_conflict=10, random_state=0,
    )  # fmt: skip
    assert result.conditions.n[result.conditions.condition.isin(list(combined))].sum() == 16_902
    assert result.group_weights.observed_median[::2].tolist() == pytest.approx([0.55, 0.34, 0.24], abs=0.01)
    # Plain maximum likelihood, with three coefficients, reads a few percent low with this many trials on the slope.
    assert column(result.group_conditions, "sigma_median", combined) == pytest.approx([3.70, 5.15, 5.51], rel=0.06)
    assert "no evidence of combining" in " ".join(result.summary().split())


def test_heading_reports(data):
    result = cues.analyze_settings(
        data("heading-reports"), response="response_deg", condition="condition", observer="observer", period=360,
        combined={"combined": ("visual", "inertial")}, target={"visual": "visual_deg", "inertial": "inertial_deg"},
        bias="constant", cutoff=None, random_state=0,
    )  # fmt: skip
    first = result.conditions.query("observer == 1")
    assert column(first, "sigma", ["inertial", "visual"]) == pytest.approx([23.61, 15.54], abs=0.01)
    assert result.weights.query("cue == 'visual'").observed[:2].tolist() == pytest.approx([0.905, 0.814], abs=0.002)
    assert "flagged" not in set(result.observers.verdict)
    bins = result.conflict_sigmas.query("observer == 1")
    assert (bins.conflict_low < bins.conflict).all()
    assert (bins.conflict < bins.conflict_high).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bias_by", "expected"),
    [
        (None, [1.637, 1.452, 2.161, 1.116, 1.095, 1.299, 1.404]),
        ("side", [1.503, 1.244, 1.821, 1.048, 0.937, 1.242, 1.236]),
    ],
)
def test_homing(data, bias_by, expected):
    plain, shifted = (
        cues.analyze_settings(
            data("homing"), **HOMING, combined=ROTATIONS, bias_by=bias_by, target=target, random_state=0
        )
        for target in (None, LANDMARKS)
    )
    conditions = [("landmark", None), ("self-motion", "no"), ("self-motion", "yes"), *ROTATIONS]
    assert column(plain.group_conditions, "sigma_mean", conditions) == pytest.approx(expected, abs=0.001)
    assert np.isfinite(shifted.group_weights.observed).sum() == 4
    assert shifted.group.verdict[0] == "optimal"
