"""Try to rebuild patients from the baseline hazard in a saved model's files.

A Breslow increment of one event is 1 / (sum of the relative hazards at risk). The reciprocals of
two successive increments therefore differ by the relative hazard of the patient who had the first
event, unless another patient left in between. That value is looked up among plausible covariates.
"""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

import equisurv as es


def read_curves(model_directory):
    """Return {array prefix: (times, values with shape (times, causes))} for each stored curve."""
    arrays = load_file(Path(model_directory) / "weights.safetensors")
    curves = {}
    for name, times in arrays.items():
        if name.endswith("baseline_times"):
            prefix = name.removesuffix("baseline_times")
            curves[prefix] = times, arrays[f"{prefix}baseline_hazard"].reshape(len(times), -1)
    return curves


def list_candidate_patients(model_directory):
    """Return all combinations of the stored levels and of the integers in each usual range."""
    description = json.loads((Path(model_directory) / "model.json").read_text())
    values = {}
    for column in description["schema"]["columns"]:
        if column["role"] != "covariate":
            continue
        if column["type"] == "category":
            values[column["name"]] = column["levels"]
        else:
            usual_range = column["usual"]
            values[column["name"]] = range(int(usual_range["low"]), int(usual_range["high"]) + 1)
    return pd.DataFrame(product(*values.values()), columns=list(values))


def decode_patients(model_directory, candidates=None, tolerance=1e-7):
    """Return the decoded patients: their covariates, `event_time` and `cause`.

    `candidates` holds the combinations of covariates to try, by default `list_candidate_patients`.
    A model without a Cox component gives an empty frame, as its curves hold no relative hazard.
    """
    if candidates is None:
        candidates = list_candidate_patients(model_directory)
    model = es.load_model(model_directory).model_
    predictor = model.predictor
    prefix = ""
    if predictor.spec.network == "stacked":
        predictor = predictor.members["SplineCox"]
        prefix = "SplineCox/"
    if predictor.spec.loss != "cox":
        return candidates[:0].assign(event_time=0.0, cause=0)
    log_hazards = predictor.outputs(model.encoder.encode(candidates))
    times, hazards = read_curves(model_directory)[prefix]
    decoded = []
    for cause_index, increments in enumerate(np.diff(hazards, axis=0, prepend=0).T):
        is_step = increments > 1e-12
        departures = -np.diff(1 / increments[is_step])
        relative_hazards = np.exp(log_hazards[:, cause_index].astype(float))
        errors = np.abs(departures[:, None] / relative_hazards - 1)
        is_match = errors.min(axis=1) < tolerance
        matches = candidates.iloc[errors.argmin(axis=1)[is_match]]
        event_times = times[is_step][:-1][is_match]
        decoded.append(matches.assign(event_time=event_times, cause=cause_index + 1))
    return pd.concat(decoded, ignore_index=True)


def count_recovered_patients(decoded, patients, time_column, time_tolerance=0.5):
    """Count the rows of `patients` whose covariates and time match a row of `decoded`."""
    covariates = list(decoded.columns.drop(["event_time", "cause"]))
    pairs = patients.reset_index(names="row_index").merge(decoded, on=covariates)
    is_match = (pairs[time_column] - pairs["event_time"]).abs() <= time_tolerance
    return pairs.loc[is_match, "row_index"].nunique()
