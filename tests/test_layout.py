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


def imports():
    """Yield each file, the top-level part of the package that it is in, and each dotted path that it imports."""
    root = Path(cuewise.__file__).parent
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        home = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("cuewise"):
                yield from ((path, home, f"{node.module}.{alias.name}".split(".")[1:]) for alias in node.names)


def test_imports_run_one_way():
    for path, home, (name, *_) in imports():
        assert layer(name) <= layer(home), f"{path} imports {name}"


def test_no_folder_imports_the_private_modules_of_another():
    for path, home, (name, inner, *_) in (found for found in imports() if len(found[2]) > 2):
        assert name == home or not inner.startswith("_"), f"{path} imports {name}.{inner}"


def test_the_library_loads_no_extras():
    code = "from cuewise import *\nimport sys\nprint([*sys.modules])"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"matplotlib", "arviz", "dask", "openpyxl", "matio"} & set(ast.literal_eval(loaded))


def test_plots_say_how_to_get_matplotlib():
    code = "import sys\nsys.modules['matplotlib'] = None\nimport cuewise.plot"
    assert (
        "pip install matplotlib" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
