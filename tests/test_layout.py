import ast
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def test_the_sampling_package_knows_no_model():
    """Which way the other imports run is import-linter's to check."""
    models = ("regression", "predict", "psychometric", "gibbs")
    code = "import sys\nfrom cuewise._sampling import diagnostics, hmc, laplace, loo\nprint([*sys.modules])"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "cuewise._ext.hmc" in loaded
    assert not [name for name in models if f"cuewise._ext.{name}" in loaded]


@pytest.mark.slow
def test_every_module_is_reachable_after_importing_the_package():
    code = "import cuewise as c\nc.logistic.LooResult, c.cues.theory, c.learning, c.priors, c.random, c.reliability"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("width", "compiles"), [(16, True), (8, False), (64, False)])
def test_an_unsupported_vector_width_fails_to_compile(width, compiles):
    source = Path(__file__).parents[1] / "_ext" / "simd" / "sampling" / "triangular.c"
    if not (source.exists() and shutil.which("cc")):
        pytest.skip("needs the sources and a compiler")
    flags = ["-fsyntax-only", "-DISA=test", "-DREAL=double", "-DSINGLE=0", f"-DVECTOR_BYTES={width}"]
    done = subprocess.run(["cc", *flags, "-I", source.parents[1], source], capture_output=True, text=True)
    assert (done.returncode == 0, "unsupported vector width" not in done.stderr) == (compiles, compiles)


def test_the_library_loads_no_extras():
    code = "from cuewise import *\nimport sys\nprint([*sys.modules])"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"matplotlib", "arviz", "dask", "python_calamine", "rdata", "matio"} & set(ast.literal_eval(loaded))


def test_plots_say_how_to_get_matplotlib():
    code = "import sys\nsys.modules['matplotlib'] = None\nimport cuewise.plot"
    assert (
        "pip install matplotlib" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
