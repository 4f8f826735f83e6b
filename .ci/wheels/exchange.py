"""Store one of every public object on one platform, and hold it to the same analyses on another.

``python exchange.py store|check FILE``, where tests/ is in the working folder.
"""

import pickle
import sys
import warnings
from pathlib import Path

import numpy as np

sys.path.insert(0, "tests")
from release import X, Y, one_of_each, readings

from cuewise import BayesianLogisticClassifier
from cuewise._ext.variates import instruction_set

warnings.simplefilter("ignore")
action, file = sys.argv[1], Path(sys.argv[2])
posterior = BayesianLogisticClassifier(random_state=0).fit(X, Y).summary()
if action == "store":
    made = one_of_each()
    file.write_bytes(pickle.dumps((made, readings(made), posterior.to_dict("list"))))
    print("Stored, with the kernels for", instruction_set())
else:
    made, expected, theirs = pickle.loads(file.read_bytes())
    for name, values in readings(made).items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-9, atol=1e-12, err_msg=name)
    error = posterior["sd"] * np.sqrt(1 / posterior["ess_bulk"] + 1 / np.array(theirs["ess_bulk"]))
    if not (np.abs(posterior["mean"] - theirs["mean"]) < 4.5 * error).all():
        sys.exit("The posteriors differ by more than their Monte Carlo error.")
    print(f"{len(made)} objects opened, and a fit agrees")
