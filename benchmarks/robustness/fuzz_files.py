"""A seeded fuzz of `read_trials`: every input must give a table, or a ValueError that names the file or the option.

``python -m robustness.fuzz_files [N]`` tries N inputs of each kind, with a cap on the memory and on each one's time.
"""

import random
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

from cuewise import read_trials

MOST_SECONDS, MOST_BYTES = 5, 2 * 10**9

# Random bytes would hardly ever make a table, so a file is made of pieces of one.
PIECES = [
    *'\n\n\n\n\n\n,,,;;\t\t| ""\r[]{}:.-#%abx120é\ufeff',
    *["1.5", "1,5", "1.234", "007", "NA", "Mean", "SD", "END OF FILE", "STRING", "EXPNAME", "extraInfo", "late"],
    *["True", "inf", "1e400", "9" * 20, '{"a":', '"x":', "null", '"data":[{"x":1}]', "a note", '"say "a", b"', ",,"],
    *["a,b,x\n", "x,a,b\n", "A,X\n", "k,1,2\n" * 6, "".join(f"k,{i},{i}.5\n" for i in range(30)), "a b x\n"] * 3,
]
OPTIONS = [{}, {"columns": ["x"]}, {"names": ["a", "b", "x"]}, {"names": ["x"]}, {"numeric": ["x"], "missed": "late"}]
OPTIONS += [{"where": {"a": ["k", 1]}}, {"decimal": ",", "text": ["b"]}, {"recode": {"b": {1: "one"}}}]
OPTIONS += [{"stack": {"y": {"cue": ["b", "x"]}}}, {"stack": {"y": "{level}"}}]

ATOMS = ["x", "y", "`the key`", "k.rt", "0", "1", "2.5", "1e308", "9" * 400, "'f'", "True", "None", "1j", "z", "b'a'"]
FORMS = [
    f"({{}} {sign} {{}})"
    for sign in [
        "+",
        "-",
        "*",
        "/",
        "**",
        "^",
        "%",
        "//",
        "<",
        "<=",
        "==",
        "!=",
        "and",
        "or",
        "in",
        "is",
        "@",
        "<<",
        ",",
    ]
]
FORMS += [f"{name}({{}})" for name in ["log", "sqrt", "exp", "abs", "sign", "wrap", "-", "not", "eval", "__import__"]]
FORMS += ["where({}, {}, {})", "wrap({}, {})", "({} if {} else {})", "{}.real", "{}[{}]", "(lambda: {})", "f'{{{}}}'"]
PATTERN_PIECES = ["{a}", "{b}", "{a:d}", "{c:l}", "{b:2d}", "{a:.2}", "{c:g}", "{}", *"{}*/_-.:(\\", "s", "1", "csv"]


def layout(rng, folder):
    """Write a sound table with a few pieces put in, or pieces alone."""
    paths = [folder / f"fuzzed{number}.txt" for number in range(rng.choice([1, 1, 2]))]
    for path in paths:
        lines = ["a,b,x\n", *(f"k,1,{rng.random():.3f}\n" for _ in range(rng.choice([0, 1, 8, 8, 30])))]
        for _ in range(rng.choice([0, 1, 1, 2, 30])):
            piece = "".join(rng.choices(PIECES, k=rng.choice([1, 2, 4])))
            lines.insert(rng.randint(0, len(lines)), piece + rng.choice(["", "\n", "\n"]))
        path.write_bytes("".join(lines).encode())
    return paths, rng.choice(OPTIONS)


def expression(rng, folder):
    def grown(depth):
        if not depth or rng.random() < 0.2:
            return rng.choice(ATOMS if rng.random() < 0.2 else ATOMS[:7])
        return rng.choice(FORMS).format(*(grown(depth - 1) for _ in range(3)))

    text = grown(rng.choice([1, 2, 3, 5]))
    if rng.random() < 0.2:
        place = rng.randrange(len(text))
        text = text[:place] + rng.choice("()`'\"\\\n\0.-é") * rng.choice([1, 1, 300]) + text[place + 1 :]
    (path := folder / "fuzzed.csv").write_text("x,y,the key,k.rt\n1,2,f,0.5\n3,,j,0.25\n")
    return path, {"derive": {"new": text}}


def pattern(rng, folder):
    (path := folder / "s1_fuzzed-12.csv").write_text("x\n1\n")
    return path, {"fields": "".join(rng.choices(PATTERN_PIECES, k=rng.randint(1, 6)))}


def outcomes(attempt, seeds, folder, most_seconds=float("inf")):
    """Count the inputs that are read, and those refused. Anything else is raised."""
    counts = Counter()
    for seed in seeds:
        source, options = attempt(random.Random(seed), folder)
        start = time.process_time()
        try:
            with warnings.catch_warnings(action="error"):
                warnings.simplefilter("ignore", UserWarning)
                assert len(read_trials(source, **options))
            counts["read"] += 1
        except Exception as error:
            is_named = any(word in str(error) for word in ("fuzzed", "olumn '", *options))
            if not (isinstance(error, ValueError) and is_named):
                error.add_note(f"From {attempt.__name__}, with the seed {seed} and {options}")
                raise
            counts["refused"] += 1
        assert time.process_time() - start < most_seconds, (attempt.__name__, seed)
    return counts


if __name__ == "__main__":
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    n_inputs = int(sys.argv[1]) if sys.argv[1:] else 20_000
    with tempfile.TemporaryDirectory() as name:
        for kind in (expression, pattern, layout):
            print(kind.__name__, dict(outcomes(kind, range(n_inputs), Path(name), MOST_SECONDS)), flush=True)
