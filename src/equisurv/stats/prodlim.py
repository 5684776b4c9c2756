"""R's prodlim, through rpy2."""

import os
import shutil
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from equisurv.core.arrays import Floats
from equisurv.core.errors import InputError
from equisurv.core.outcome import Outcome

_JACKKNIFE = """
function(time, cause, horizons) {
    fit <- prodlim::prodlim(prodlim::Hist(time, cause) ~ 1, data = data.frame(time, cause))
    if (max(cause) == 1) return(as.vector(prodlim::jackknife(fit, times = horizons)))
    1 - as.vector(prodlim::jackknife(fit, times = horizons, cause = "1"))
}
"""


def jackknife(outcome: Outcome, horizons: Floats) -> Floats:
    r = _session()
    if r is None:
        raise InputError(
            "The prodlim engine needs R, its prodlim package and rpy2. `make env` installs them. "
            "The native engine needs none of them, and gives the same numbers."
        )
    columns = outcome.time, outcome.cause, horizons
    arguments = (r.FloatVector(values.astype(float).tolist()) for values in columns)
    return np.array(r.r(_JACKKNIFE)(*arguments)).reshape(len(horizons), len(outcome)).T


def is_available() -> bool:
    return _session() is not None


def versions() -> str:
    return _session().r('paste0("prodlim ", packageVersion("prodlim"), " on R ", getRversion())')[0]


@cache
def _session() -> Any:
    """rpy2's `robjects`, or None without R and prodlim."""
    own_r = Path(sys.prefix, "lib", "R")
    if own_r.is_dir():
        os.environ["R_HOME"] = str(own_r)  # the environment need not be activated
    if not find_spec("rpy2") or not (os.environ.get("R_HOME") or shutil.which("R")):
        return None
    # conda-forge's compiled mode wants OpenBLAS, and complains before it falls back to this one.
    os.environ.setdefault("RPY2_CFFI_MODE", "ABI")
    from rpy2 import robjects

    has_prodlim = robjects.r('isTRUE(requireNamespace("prodlim", quietly = TRUE))')[0]
    return robjects if has_prodlim else None
