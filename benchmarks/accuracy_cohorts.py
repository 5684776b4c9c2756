"""Real cohorts for comparing models' accuracy: SurvSet's (Drysdale 2022), and some of R's."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import equisurv as es

MOST_ROWS = 3000
COHORTS = {
    "named": ["GBSG2", "colon", "whas500", "prostate", "LeukSurv", "nwtco", "rott2", "smarto"],
    # The models' settings were chosen on these and on the named ones.
    "development": [
        *("cost", "ova", "uis", "rdata", "Pbc3", "pbc", "zinc", "dataDIVAT2"),
        *("dataDIVAT3", "e1684", "cancer", "acath", "Melanoma", "phpl04K8a", "dataOvarian1"),
    ],
    # Chosen before any model was built, and used for no choice.
    "held_out": ["actg", "Aids2", "dataDIVAT1", "Dialysis", "Framingham", "grace", "rhc", "TRACE"],
    "competing": ["mgus2", "rotterdam", "pbc_transplant", "melanoma", "flchain_circulatory"],
}
# Each is R code for a table with a time, a cause (2 competes) and covariates.
FROM_R = {
    "mgus2": "with(mgus2, data.frame(time = ptime, cause = ifelse(pstat, 1, 2 * death), age, sex, "
    "hgb, creat, mspike))",
    "rotterdam": "with(rotterdam, data.frame(time = ifelse(recur, rtime, dtime), "
    "cause = ifelse(recur, 1, 2 * death), age, meno, size, grade, nodes, pgr, er, hormon, chemo))",
    "pbc_transplant": "cbind(pbc[-c(1, 3)], cause = c(0, 2, 1)[pbc$status + 1])",
    "melanoma": "{data(Melanoma, package = 'riskRegression'); with(Melanoma, data.frame(time, "
    "cause = status, invasion, ici, epicel, ulcer, thick, sex, age))}",
    "flchain_circulatory": "with(flchain, data.frame(time = futime, cause = ifelse(death, "
    "2 - chapter %in% 'Circulatory', 0), age, sex, kappa, lambda, creatinine, mgus))",
}


def load(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    table = (_from_r if name in FROM_R else _from_survset)(name).query("time > 0")
    table = table.sample(min(len(table), MOST_ROWS), random_state=0).reset_index(drop=True)
    time, cause = table.pop("time"), table.pop("cause")
    return table, es.outcome(time, cause == 1, cause == 2)


def _from_survset(name: str) -> pd.DataFrame:
    from SurvSet.data import SurvLoader

    table = SurvLoader().load_dataset(name)["df"]
    numbers, categories = table.filter(regex="^num_"), table.filter(regex="^fac_")
    X = pd.concat([numbers.astype(float), categories.astype(str).astype("category")], axis=1)
    return X.assign(time=table["time"], cause=table["event"])


def _from_r(name: str) -> pd.DataFrame:
    code = f"library(survival); write.csv({FROM_R[name]}, row.names = FALSE)"
    text = subprocess.check_output([Path(sys.executable).with_name("Rscript"), "-e", code])
    return pd.read_csv(io.BytesIO(text))
