"""Whatever is typed or saved gives a table or a clear error. `benchmarks/robustness/fuzz_files.py` runs far more."""

import pytest
from robustness import fuzz_files


@pytest.mark.parametrize("attempt", [fuzz_files.expression, fuzz_files.layout, fuzz_files.pattern])
def test_only_results_and_clear_errors(attempt, tmp_path):
    outcomes = fuzz_files.outcomes(attempt, range(150), tmp_path)
    assert set(outcomes) == {"read", "refused"}
