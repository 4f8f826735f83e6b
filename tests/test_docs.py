"""The samples of released manuals still run, and so does every example. `make docs` runs today's pages."""

import doctest
import json
import re
import runpy
import shlex
import shutil
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from release import manual_pages, public_objects, samples

from cuewise.cli import main

ROOT = Path(__file__).parents[1]
SAMPLES = samples(ROOT)
pytestmark = pytest.mark.slow


def samples_to_run():
    """Give the README, the tutorial, and each released page whose samples do not just begin another's."""
    pages = {page: (page, SAMPLES[page]) for page in ("README.md", "docs/tutorial.md")}
    for path in sorted(ROOT.glob("tests/fixtures/*/samples.json")):
        pages |= {f"{path.parent.name}-{page}": (page, own) for page, own in json.loads(path.read_text()).items()}
    listed = []
    for name, (page, own) in sorted(pages.items(), key=lambda item: -len(item[1][1])):
        if not any(own == other[: len(own)] for other in listed):
            listed.append(own)
            yield pytest.param(page, own, id=name)


@pytest.mark.parametrize(("page", "own"), list(samples_to_run()))
def test_the_samples_of_the_tutorial_and_of_every_released_manual_run(page, own, tmp_path, monkeypatch, request):
    if page == "public-data.md" or page.startswith("docs/published/"):
        shutil.copytree(
            request.getfixturevalue("data_folder"), tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile
        )
        tmp_path.chmod(0o700)
        warnings.filterwarnings("ignore", "Observer .* has wild settings")  # as three of the studies have
        warnings.filterwarnings("ignore", "Observer .* do not bracket the curve")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in own:
        if language == "python":
            exec(compile(code, page, "exec"), names)
        for line in code.replace("\\\n", "").splitlines() if language == "sh" else []:
            if line.startswith("cuewise "):
                assert main(shlex.split(line, comments=True)[1:]) == 0, line
    plt.close("all")


def test_links_resolve():
    for page in [*ROOT.glob("*.md"), ROOT / "benchmarks/README.md", *manual_pages(ROOT)]:
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), (page.name, link)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_examples_draw_their_figures(example, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", [example.name, str(tmp_path)])
    runpy.run_path(str(example), run_name="__main__")
    assert len(list(tmp_path.glob("*.png"))) >= 10


EXAMPLES = {name: value.__doc__ for name, value in public_objects() if ">>>" in (value.__doc__ or "")}


@pytest.mark.parametrize("name", EXAMPLES)
def test_docstring_examples(name):
    """Public classes are named by the module that exports them, which hides them from doctest's own search."""
    names = {name.rpartition(".")[2]: dict(public_objects())[name]}
    examples = doctest.DocTestParser().get_doctest(EXAMPLES[name], names, name, None, 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert tried > failed == 0
