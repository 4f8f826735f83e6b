"""The built manual, in a real browser at a phone's width. `make test-docs` builds it and runs these."""

import os
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from release import manual_pages

ROOT = Path(__file__).parents[1]
PHONE = {"width": 375, "height": 700}
PAGES = [page.relative_to(ROOT / "docs").with_suffix(".html").as_posix() for page in manual_pages(ROOT, "*.[mr]*")]

pytestmark = pytest.mark.skipif("CUEWISE_MANUAL" not in os.environ, reason="`make test-docs` runs these")

# Whatever is wider than the screen must scroll within itself, or its right side could not be read.
CUT_OFF = """[...document.querySelectorAll("article *")].filter(element => {
    if (element.getBoundingClientRect().right <= innerWidth + 1) return false;
    for (let outer = element.parentElement; outer.tagName != "ARTICLE"; outer = outer.parentElement)
        if (["auto", "scroll"].includes(getComputedStyle(outer).overflowX)) return false;
    return true;
}).map(element => element.outerHTML.slice(0, 120))"""
SMALLEST_TEXT = """Math.min(...[...document.querySelectorAll("article :is(h1, p, pre, td)")]
    .map(element => parseFloat(getComputedStyle(element).fontSize)))"""


@cache
def text_of(path):
    return Path(path).read_text(encoding="utf-8")


@pytest.fixture
def visit(browser):
    page = browser.new_page(viewport=PHONE)
    complaints = []
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("requestfailed", lambda request: complaints.append(request.url))
    page.route("http*://**", lambda route: route.abort())  # the manual needs no network

    def opened(name):
        page.goto((Path(os.environ["CUEWISE_MANUAL"]).resolve() / name).as_uri())
        assert complaints == []
        return page

    yield opened
    page.close()


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_whole_and_fits_a_phone(name, visit):
    page = visit(name)
    images = page.evaluate("[...document.images].map(image => [image.src, image.naturalWidth, image.alt])")
    assert [source for source, width, description in images if not width or len(description) < 20] == []

    for link in set(page.evaluate("[...document.querySelectorAll('a[href]')].map(link => link.href)")):
        address = urlsplit(link)
        if address.scheme == "file":
            assert Path(unquote(address.path)).is_file(), link
            assert not address.fragment or f'id="{unquote(address.fragment)}"' in text_of(unquote(address.path)), link

    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert page.evaluate(CUT_OFF) == []
    assert page.evaluate(SMALLEST_TEXT) >= 12


def test_the_gallery_has_a_figure_for_each_page_that_was_run(visit):
    page = visit("gallery.html")
    cards = "ul.gallery a" if os.environ.get("CUEWISE_DATA") else "ul.gallery a:not([href^=published])"
    assert page.locator(cards).count() == page.locator(f"{cards} img").count() > 20


def test_the_tutorial_shows_its_tables_figures_and_report(visit):
    page = visit("tutorial.html")
    assert page.locator("table.dataframe").count() == 4
    assert page.locator("img.result").count() == 2
    report = page.frame_locator("iframe.report")
    report.get_by_role("link", name="Methods").click()
    assert report.locator("h1").inner_text() == "JND by attention"
