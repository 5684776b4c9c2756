"""Real pairs of cohorts: one that a model is fitted to, and another that it is moved to."""

import io
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from shutil import which

import numpy as np
import pandas as pd

from equisurv.core.cohort import Cohort, Origin
from equisurv.core.groups import as_labels, cut
from equisurv.core.outcome import Outcome
from equisurv.datasets.public import load_support
from equisurv.datasets.stress import shift_year

# Each move's horizon in days, and its title.
MOVES = {
    "flchain_later": (2000, "FLChain: from samples of 1995 and 1996 to later ones"),
    "support_cancer": (180, "SUPPORT: from the other diseases to cancer"),
    "support_chronic": (
        180,
        "SUPPORT: from the other diseases to COPD, heart failure and cirrhosis",
    ),
    "support_coma": (180, "SUPPORT: from the other diseases to coma"),
    "rotterdam_gbsg": (1826, "Breast cancer: from Rotterdam to GBSG"),
}
_DISEASES = {
    "support_cancer": "Cancer",
    "support_chronic": "COPD/CHF/Cirrhosis",
    "support_coma": "Coma",
}
_BREAST = """library(survival); r <- rotterdam; g <- gbsg
rows <- function(d, days, event, size, shifted) data.frame(days, event, size, shifted,
  d[c("age", "meno", "nodes", "pgr", "er", "hormon")], grade3 = as.integer(d$grade == 3))
write.csv(row.names = FALSE, rbind(
  rows(r, ifelse(r$death > r$recur, r$dtime, r$rtime), pmax(r$recur, r$death), r$size, FALSE),
  rows(g, g$rfstime, g$status, cut(g$size, c(0, 20, 50, Inf), levels(r$size)), TRUE)))"""


def load_move(name: str, support: bytes | None = None) -> Cohort | None:
    """Both cohorts as one, whose `shifted` rows are the new population. None if it needs R."""
    if name == "flchain_later":
        return shift_year()
    if name == "rotterdam_gbsg":
        return _breast_cancer()
    cohort = load_support(content=support)
    is_moved = cohort.covariates["dzclass"] == _DISEASES[name]
    covariates = cohort.covariates.drop(columns=["dzclass", "dzgroup"])
    return replace(cohort, covariates=covariates, extras=is_moved.to_frame("shifted"))


def _breast_cancer() -> Cohort | None:
    rscript = which("Rscript", path=Path(sys.executable).parent) or which("Rscript")
    if not rscript:
        return None
    done = subprocess.run([rscript, "-"], input=_BREAST.encode(), capture_output=True, check=True)
    table = pd.read_csv(io.BytesIO(done.stdout))
    covariates = table.drop(columns=["days", "event", "shifted"]).assign(
        size=as_labels(table["size"])
    )
    protected = pd.DataFrame({"meno": as_labels(table["meno"]), "age": cut(table["age"], [60])})
    outcome = Outcome.of(table["days"].to_numpy(float), table["event"].to_numpy(np.bool_))
    credit = "Royston and Altman, BMC Medical Research Methodology 13 (2013), through R's survival"
    about = Origin(["meno"], time_unit="days", credit=credit)
    return Cohort(covariates, outcome, protected, about, table[["shifted"]])
