import ast
import subprocess
import sys
from pathlib import Path

import cuewise

LAYERS = [
    {"random", "reliability", "priors", "trials"},
    {"logistic"},
    {"cues", "learning"},
    {"plot"},
    {"cli", "__main__"},
]


def layer(name):
    """Private modules at the top level lie below everything else."""
    return next((index for index, names in enumerate(LAYERS) if name in names), -1)


def test_imports_run_one_way():
    root = Path(cuewise.__file__).parent
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        home = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("cuewise"):
                for name in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    assert layer(name) <= layer(home), f"{path} imports {name}"


def test_the_library_loads_no_extras():
    code = "from cuewise import *\nimport sys\nprint([*sys.modules])"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"matplotlib", "arviz", "dask", "openpyxl", "matio"} & set(ast.literal_eval(loaded))


def test_plots_say_how_to_get_matplotlib():
    code = "import sys\nsys.modules['matplotlib'] = None\nimport cuewise.plot"
    assert (
        "pip install matplotlib" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
