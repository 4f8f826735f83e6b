"""Time large jobs here and in a released cuewise, taking turns on one core. `make bench-release` runs this.

Usage: ``python -m speed.against_release PYTHON [JOB ...]``, where that interpreter has the release installed. The jobs
are functions of `calls.py` and `analyses.py`.
"""

import subprocess
import sys
from pathlib import Path

JOBS = dict.fromkeys(["loo", "prediction", "power", "wide", "digits"], "speed.calls")
JOBS |= dict.fromkeys(["settings", "choices", "power_of_choices", "blocks", "drift", "double_pass"], "speed.analyses")


def seconds(python, job):
    return float(subprocess.check_output([python, "-m", JOBS[job], job], cwd=Path(__file__).parents[1]).split()[-1])


if __name__ == "__main__":
    for job in sys.argv[2:] or JOBS:
        before, now = seconds(sys.argv[1], job), seconds(sys.executable, job)
        print(f"{job:16} {before:8.3f} s in the release, {now:8.3f} s now: {before / now:.1f}× sooner", flush=True)
