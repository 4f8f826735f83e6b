"""Fuzz the reading of text and JSON: every input must give a table, or a ValueError that names the file or the column.

Run ``pip install atheris``, then ``python -m robustness.fuzz_layout -max_total_time=600``.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["cuewise.trials", "cuewise._table.numerals"]):
    from cuewise.trials import read_trials

# Random bytes would hardly ever make a table, so most bytes stand for pieces of one.
PIECES = [
    *'\n\n\n\n,,,;;\t\t| ""\r[]{}:.-',
    "a",
    "b",
    "x",
    "1",
    "2",
    "0",
    "1.5",
    "1,5",
    "1.234",
    "007",
    "NA",
    "é",
    "\ufeff",
]
PIECES += [
    "Mean",
    "SD",
    "END OF FILE",
    "STRING",
    "EXPNAME",
    "late",
    "True",
    "inf",
    "1e400",
    "9" * 20,
    '{"a":',
    '"x":',
    "null",
]
PIECES += ["a,b,x\n", "k,1,2\n" * 6, "".join(f"k,{i},{i}.5\n" for i in range(30)), "a b x\n", "k 1 2\n" * 3]
OPTIONS = [{}, {"columns": ["x"]}, {"names": ["a", "b", "x"]}, {"names": ["x"]}, {"numeric": ["x"], "missed": "late"}]
OPTIONS += [{"where": {"a": ["k", 1]}}, {"decimal": ",", "text": ["b"]}]
FOLDER = tempfile.TemporaryDirectory()


def read(data):
    if not data:
        return
    path = Path(FOLDER.name, "fuzzed.txt")
    path.write_bytes(
        b"".join(PIECES[byte % len(PIECES)].encode() if byte < 250 else bytes([byte]) for byte in data[1:])
    )
    try:
        assert len(read_trials(path, **OPTIONS[data[0] % len(OPTIONS)]))
    except ValueError as error:
        if "fuzzed" not in str(error) and "in column 'a'" not in str(error):
            raise


if __name__ == "__main__":
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", UserWarning)
    atheris.Setup(sys.argv, read)
    atheris.Fuzz()
