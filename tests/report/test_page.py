import base64
import html
import inspect
import io
import os
import pickle
import re
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuewise import cues, learning, psychometric
from cuewise._report import page as _page
from cuewise._report import tables as _tables
from cuewise.cues._power import figures as power_figures

LABELS = ["<b>", "$1$", "=1+1", "Zoë"]
COLUMNS = {"response": "response", "observer": "observer", "random_state": 0}
SIGMAS, DESIGN = {"A": 1, "V": 1.5}, {"n_observers": 4, "random_state": 0}


def labelled(trials):
    return trials.assign(observer=np.array(LABELS)[trials.observer.factorize()[0]])


def drifting():
    return labelled(learning.simulate_drift({"@a": 1, "<i>": -1}, n_trials=80, n_sessions=2, **DESIGN))


def choices():
    return labelled(cues.simulate_choices(SIGMAS, intervals=1, **DESIGN))


MAKERS = {
    "settings": lambda: cues.analyze_settings(
        labelled(cues.simulate_settings(SIGMAS, **DESIGN)), **COLUMNS, condition="condition"
    ),
    "choices": lambda: cues.analyze_choices(
        choices(), **COLUMNS, condition="condition", stimulus="stimulus", intervals=1
    ),
    "curves": lambda: psychometric.fit_curves(choices(), **COLUMNS, condition="condition", stimulus="stimulus"),
    "models": lambda: cues.compare_models(
        labelled(cues.simulate_model("fusion", SIGMAS, levels=[-3, 0, 3], **DESIGN)),
        **COLUMNS,
        **{name: name for name in ("task", "condition", "reported")},
        target={"A": "A", "V": "V"},
        models=["fusion", "switching"],
    ),
    "blocks": lambda: learning.analyze_blocks(
        drifting(), **COLUMNS, features=["@a", "<i>"], block="session", ideal=[1, -1], n_references=0
    ),
    "drift": lambda: learning.track_weights(
        drifting(), **COLUMNS, features=["@a", "<i>"], session="session", ideal=[1, -2]
    ),
    "reliabilities": lambda: cues.analyze_reliabilities(SIGMAS | {"A+V": 2.4}, n_trials=60, random_state=0),
    "power": lambda: cues.power(SIGMAS, n_trials=[20, 40], n_experiments=4, random_state=0),
}


QUICK = ("settings", "blocks", "power")


@pytest.fixture(
    scope="module", params=[pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in MAKERS]
)
def made(request, tmp_path_factory):
    result, open_before = MAKERS[request.param](), plt.get_fignums()
    path = result.report(tmp_path_factory.mktemp("report") / "new" / "report.html")
    assert plt.get_fignums() == open_before
    return result, path


def embedded(page):
    found = re.findall(r'href="data:text/csv;charset=utf-8,([^"]*)" download="(\w+).csv"', page)
    return {name: pd.read_csv(io.StringIO(unquote(html.unescape(text)))) for text, name in found}


def has_labels(result):
    return result.options.get("analysis") != "reliabilities" and not isinstance(result, cues.PowerResult)


def test_the_page_has_every_table_and_labels_stay_text(made):
    result, path = made
    page, tables = path.read_text(encoding="utf-8"), result.tables()
    assert not re.search(r"<[bi]>|could not be drawn|\bnan\b|\bNone\b", re.sub(r'"data:[^"]*"', "", page))
    assert html.unescape(page).count(result.methods()) == 1
    found = embedded(page)
    assert set(found) == set(tables)
    for name, table in tables.items():
        numbers = [column for column in table.select_dtypes("number") if table[column].notna().any()]
        np.testing.assert_allclose(found[name][numbers].astype(float), table[numbers].astype(float), rtol=1e-5)
    figures = [ElementTree.fromstring(base64.b64decode(x)) for x in re.findall(r'svg\+xml;base64,([^"]*)', page)]
    assert figures
    if has_labels(result):
        words = " ".join(text for figure in figures for text in figure.itertext())
        assert [label for label in LABELS if label not in words or f"Observer {html.escape(label)}<" not in page] == []
        assert {"'=1+1", "Zoë"} <= {label for table in found.values() for label in table.get("observer", [])}


def test_every_citation_has_its_reference(made):
    methods = made[0].methods()
    assert len(made[0]._methods().references) == len(re.findall(r"\b(?:19|20)\d\d[);]", methods)) > 0


def test_a_notebook_gets_the_top_of_the_page(made):
    result, path = made
    excerpt = result._repr_html_()
    assert excerpt.count("<img") == 1
    assert re.search(r'<div class="answer">.+?</div>', excerpt, re.S)[0] in path.read_text(encoding="utf-8")


@pytest.mark.slow
def test_in_a_browser(made, browser):
    result, path = made
    page, complaints, requests = browser.new_page(viewport={"width": 400, "height": 800}), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    if not isinstance(result, cues.PowerResult):
        table = page.locator("details.observer table").first
        assert not table.is_visible()
        page.locator("details.observer summary").first.click()
        assert table.is_visible()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("details:not([open])").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0 && image.alt.length > 20)")

    def downloaded(link):
        with page.expect_download() as event:
            link.click()
        return event.value.path()

    name, table = next(iter(result.tables().items()))
    assert pd.read_csv(downloaded(page.locator(f'.files a[download="{name}.csv"]'))).shape == table.shape
    assert ElementTree.parse(downloaded(page.locator("figure a").first)).getroot().tag.endswith("svg")
    assert (complaints, [url for url in requests if not url.startswith("data:")]) == ([], [path.as_uri()])
    page.close()


@pytest.mark.parametrize(
    "seed",
    [None, np.random.default_rng(0), np.random.SeedSequence(3, spawn_key=(1,))],
    ids=["none", "generator", "sequence"],
)
def test_the_recorded_call_repeats_the_result(seed):
    trials = cues.simulate_settings(SIGMAS, random_state=0)
    pilot = cues.analyze_settings(trials, response="response", condition=np.str_("condition"), random_state=seed)
    result = cues.power(pilot, n_trials=np.array([20]), n_experiments=20, random_state=seed)
    exec(result.options["call"]["code"], names := {"cues": cues, "np": np, "trials": trials})
    pd.testing.assert_frame_equal(names["pilot"].tests, pilot.tests)
    pd.testing.assert_frame_equal(names["result"].verdicts, result.verdicts)
    assert list(inspect.signature(cues.power).parameters)[:2] == ["sigmas", "task"]


def test_the_digest_covers_the_columns_used_and_warnings_reach_the_page():
    trials = cues.simulate_settings(SIGMAS, random_state=0)
    trials.loc[0, "response"] = 750
    changed = [trials, trials.assign(spare=1), trials.assign(response=trials.response + 1e-9 * (trials.index == 5))]
    with pytest.warns(UserWarning, match="wild settings"):
        results = [cues.analyze_settings(table, response="response", condition="condition") for table in changed]
    first, same, other = (result.options["call"]["inputs"] for result in results)
    assert first == same != other
    assert "Observer all has wild settings" in results[0]._repr_html_()


def test_a_failure_loses_no_table_and_never_half_replaces_a_report(tmp_path, monkeypatch):
    result, open_before = MAKERS["power"](), plt.get_fignums()
    monkeypatch.setattr(power_figures, "power_curves", lambda result: plt.figure() and 1 / 0)
    with pytest.warns(UserWarning, match="power-curves could not be drawn"):
        page = result.report(tmp_path / "r.html").read_text(encoding="utf-8")
    assert "ZeroDivisionError" in page
    assert (len(embedded(page)), plt.get_fignums()) == (3, open_before)

    def full_disk(path, data):
        path.write_text("half")
        raise OSError("full")

    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.warns(UserWarning, match="could not be drawn"), pytest.raises(OSError, match="full"):
        result.report(tmp_path / "r.html")
    assert (os.listdir(tmp_path), (tmp_path / "r.html").read_text(encoding="utf-8")) == (["r.html"], page)
    with pytest.raises(ValueError, match="is a folder"):
        result.report(tmp_path)


@pytest.mark.slow
def test_without_matplotlib_and_from_the_first_release(tmp_path, monkeypatch):
    stored = pickle.loads((Path(__file__).parents[1] / "fixtures/9d0cb4c/objects.pickle").read_bytes())
    for name in ("cues", "choices", "blocks", "power"):
        page = stored[name].report(tmp_path / "r.html").read_text(encoding="utf-8")
        assert "did not record its call" in page
        assert "could not be drawn" not in page
    monkeypatch.setattr(_page, "find_spec", lambda name: None)
    assert "pip install matplotlib" in stored["power"].report(tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ((4.0575, 3.6851, 4.4408), "4.06 [3.69, 4.44]"),
        ((1234.5, 890.1, 1611.2), "1,230 [890, 1,610]"),
        ((-0.0004, -0.52, 0.49), "0.00 [−0.52, 0.49]"),
        ((2.5, 0, np.inf), "2.5 [0.0, ∞]"),
        ((0.123456, np.nan, np.nan), "0.123"),
        ((np.nan, 1, 2), ""),
        ((2.34e-9, 1.1e-9, 3.9e-9), "2.3e−09 [1.1e−09, 3.9e−09]"),
    ],
)
def test_rounding_follows_the_interval(values, text):
    assert _tables.with_interval(*values) == text


@given(st.floats(-50, 50), st.floats(0.01, 10), st.floats(0.01, 10), st.integers(-12, 12))
def test_rounding_never_moves_a_number_by_a_tenth_of_its_interval(estimate, below, above, power):
    values = np.array([estimate, estimate - below, estimate + above]) * 10.0**power
    text = _tables.with_interval(*values).replace("−", "-").replace(", ", " ").replace(",", "")
    np.testing.assert_allclose(
        np.array(re.sub(r"[][]", "", text).split(), float), values, atol=np.ptp(values) / 10, rtol=0
    )
