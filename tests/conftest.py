import os
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit, Phase.generate],  # shrinking a failure would refit hundreds of times
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_folder():
    if "CUEWISE_DATA" not in os.environ:
        pytest.skip("set CUEWISE_DATA to the folder of public data sets")
    return Path(os.environ["CUEWISE_DATA"])


@pytest.fixture(scope="session")
def data(data_folder):
    """Read a public data set by name: data("pulses")."""
    return lambda name: pd.read_csv(data_folder / f"{name}.csv")


@pytest.fixture(params=["native", "baseline"])
def instruction_set(request, monkeypatch):
    """Run a test on this processor's best kernels, and on the portable ones."""
    if request.param == "baseline":
        monkeypatch.setenv("CUEWISE_SIMD", "baseline")
    return request.param
