"""A formula's columns are those that a statistician would write by hand, or it is refused."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import KFold, cross_val_score

from cuewise import BayesianLogisticClassifier
from cuewise.logistic._data import formula as _formula

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": np.sort(RNG.normal(size=300)),
        "z": RNG.normal(size=300),
        "level": RNG.integers(-4, 5, 300),
        "grey": RNG.integers(60, 200, 300).astype(np.uint8),
        "ms": RNG.integers(100, 900, 300).astype(np.int16),
        "cued": RNG.random(300) < 0.5,
        "word": RNG.choice(["a", "b"], 300),
        "same": "one",
        "day": pd.date_range("2020-01-01", periods=300),
        "who": np.arange(300) % 6,
    }
)
TABLE = TABLE.assign(**dict.fromkeys(["stim.level", "key.2", "my size", "C", "scale", "class", "intercept"], TABLE.z))
Y = 2 * TABLE.x + RNG.logistic(size=300) > 0
X, Z, LEVEL, GREY, MS, CUED = (TABLE[name].to_numpy(float) for name in ("x", "z", "level", "grey", "ms", "cued"))


def classifier(formula):
    return BayesianLogisticClassifier(formula=formula, random_state=0)


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("I(level^2)", {"I(level ** 2)": LEVEL**2}),
        ("I((x - z)^2 + 1)", {"I((x - z) ** 2 + 1)": (X - Z) ** 2 + 1}),
        ("I(grey - 128) + grey:ms", {"I(grey - 128)": GREY - 128, "grey:ms": GREY * MS}),
        ("np.square(grey) + I(2**level)", {"np.square(grey)": GREY**2, "I(2 ** level)": 2**LEVEL}),
        ("I((x > 0) + (z > 0))", {"I((x > 0) + (z > 0))": 1.0 * (X > 0) + (Z > 0)}),
        ("I((x > 0) - cued)", {"I((x > 0) - cued)": (X > 0) - CUED}),
        ("(x + cued)^2", {"x": X, "cued": CUED, "x:cued": X * CUED}),
        ("center(stim.level) + exp(key.2)", {"center(stim.level)": Z - Z.mean(), "exp(key.2)": np.exp(Z)}),
        ("`my size` + exp(`class`)", {"my size": Z, "exp(`class`)": np.exp(Z)}),
        ("C(cued) + C:x", {"C(cued)[T.True]": CUED, "C:x": Z * X}),
        ("scale(scale)", {"scale(scale)": (Z - Z.mean()) / Z.std(ddof=1)}),
        ("x + intercept", {"x": X, "`intercept`": Z}),
        ("np.where(x > 0, x, 0)", {"np.where(x > 0, x, 0)": np.maximum(X, 0)}),
        ("I(word.astype(str) != 'a^b')", {"I(word.astype(str) != 'a^b')": 1 + 0 * X}),
        ("x * z - z:x", {"x": X, "z": Z}),
        ("I(~cued & (x > 0))", {"I(~cued & (x > 0))": (1 - CUED) * (X > 0)}),
        ("I(level.astype(str) == '2')", {"I(level.astype(str) == '2')": LEVEL == 2}),
        ("C(grey // 128)", {"C(grey // 128)[T.1]": GREY // 128}),
        ("x * z - z", {"x": X, "x:z": X * Z}),
    ],
)
def test_terms_are_what_they_say(terms, expected):
    coding = _formula.learn(terms, TABLE)
    assert coding["names"] == ["intercept", *expected]
    for rows in (slice(None), slice(7, 8)):
        np.testing.assert_allclose(
            _formula.apply(coding, TABLE[rows])[:, 1:], np.column_stack([*expected.values()])[rows]
        )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x + x**2", r"write I\(x\*\*2\)"),
        ("x + stim.level^2", r"write I\(stim.level\*\*2\)"),
        ("x * x", "crossed with itself"),
        ("word * x * x", "crossed with itself"),
        ("x:word:x", "crossed with itself"),
        ("np.where(x > 0, 'p', 'q')", "inside C"),
        ("day", "300 dates"),
        ("x + (z:z | who)", "crossed with itself"),
        ("x - z", r"no z to remove.*I\(a - b\)"),
        ("x + same", "same has only one level"),
        ("cued ~ x + cued", "on both sides"),
        ("I(x / x.max())", "depends on the other rows"),
        ("I(1e-12 * (x - x.mean()))", "depends on the other rows"),
        ("I(x > np.median(x))", "depends on the other rows"),
        ("np.minimum(z, z.quantile(0.99))", "depends on the other rows"),
        ("z.rank()", "depends on the other rows"),
        ("I(z / z.std())", "depends on the other rows"),
        ("x + (np.cumsum(z) | who)", "depends on the other rows"),
        ("log(stim.level)", r"The term log\(stim.level\) is not finite"),
    ],
)
def test_a_term_that_would_be_lost_or_would_depend_on_other_rows_is_refused(formula, message):
    with pytest.raises(ValueError, match=message):
        classifier(formula).fit(TABLE, Y)


def test_true_and_false_are_two_levels_where_there_is_no_intercept():
    model = classifier("cued + (0 + cued | who)").fit(TABLE, Y)
    assert (model.terms_, model.varying_terms_) == (["cued"], {"who": ["cued[False]", "cued[True]"]})
    np.testing.assert_array_equal(model.predict_proba(TABLE.astype({"cued": int})), model.predict_proba(TABLE))
    with pytest.raises(ValueError, match="was True or False"):
        model.predict(TABLE.assign(cued=2))


def test_labels_are_matched_however_they_are_spaced_or_typed():
    spaced = TABLE.assign(word=TABLE.word + np.where(TABLE.index < 150, "", " "))
    model = classifier("word + C(level)").fit(spaced, Y)
    assert model.terms_[:2] == ["word[T.b]", "C(level)[T.-3]"]
    for table in (spaced, TABLE.astype({"level": float}), TABLE.astype({"level": str})):
        np.testing.assert_allclose(model.predict_proba(table[-20:]), model.predict_proba(TABLE[-20:]))


@pytest.mark.parametrize("term", ["place", "C(place)"])
def test_a_declared_level_that_a_fold_lacks_has_its_prior_and_is_never_the_reference(term):
    table = TABLE.assign(place=pd.Categorical(["a", *TABLE.word[1:].map({"a": "b", "b": "c"})]))
    with pytest.warns(UserWarning, match="declares 'a', which no row has"):
        scores = cross_val_score(
            classifier(f"x + {term}"), table, Y, cv=KFold(3, shuffle=True, random_state=0), scoring="neg_log_loss"
        )
    assert np.isfinite(scores).all()
    with pytest.warns(UserWarning, match="only the prior's"):
        assert classifier(term).fit(table[1:], Y[1:]).terms_ == [f"{term}[T.c]", f"{term}[T.a]"]


@pytest.mark.parametrize(
    ("formula", "columns"), [("x + ms + z", ["z", "ms", "x"]), ("z * x + (1 | who)", ["z", "x", "who"])]
)
def test_feature_selection_names_the_term_that_matters_and_picks_no_other_column(formula, columns):
    selector = SelectFromModel(classifier(formula), max_features=1).fit(TABLE[columns], Y)
    assert selector.get_feature_names_out().tolist() == ["x"]
    with pytest.raises(ValueError, match="feature names should match"):
        selector.transform(TABLE[columns])


def test_crossing_with_no_terms_leaves_the_other_side():
    assert classifier("(x - x) * z").fit(TABLE, Y).summary().index.tolist() == ["intercept", "z"]
