"""The numbers in the paper's Tables 1 to 4.

They are from Rahman and Purushotham, "Fair and Interpretable Models for Survival Analysis",
KDD 2022, doi 10.1145/3534678.3539259.
"""

from importlib.resources import files

import pandas as pd


def published() -> pd.DataFrame:
    with files("equisurv.datasets").joinpath("published_tables.csv").open() as stream:
        return pd.read_csv(stream).rename(columns={"value": "published"})
