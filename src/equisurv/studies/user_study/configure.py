"""The config that `equisurv run` writes for a user's file."""

import copy
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import yaml

from equisurv.auditing.decision_rule import DecisionRule
from equisurv.core.cohort import Cohort
from equisurv.core.errors import InputError, suggestion
from equisurv.core.horizons import default_horizons, usable_horizons
from equisurv.core.names import DEFAULT_ENCODER, OWN_COHORT
from equisurv.core.rounding import significant
from equisurv.datasets.censoring_settings import refuse_designs
from equisurv.io.files import STATE_FOLDER, claim, sha256, write_text
from equisurv.io.sealed import FORMAT_VERSION
from equisurv.models.presets import FINE_TUNED, default_models
from equisurv.models.spec import ModelSpec
from equisurv.studies.resolving import Raw, defaults_for, overlay

CONFIG = "config.yaml"
LARGE_ROWS, LARGE_CELLS = 50_000, 500_000
_MOST_IN_SETTING, _FEWEST_IN_SETTING = 500, 20
TUNED = "FineTuned"
_OF_FINE_TUNING = ("fine_tune", "batch_size", "max_epochs", "patience", "rows_per_epoch")
_HEADER = """\
# Edit this file, then run it again with `equisurv run --config <this file>`.
# Only what your edits affect is redone. docs/configuration.md describes every key.
"""


def study_config(
    cohort: Cohort,
    file: Raw,
    *,
    models: Sequence[str],
    horizons: Sequence[float],
    with_settings: bool,
    with_trade_off: bool,
    budgets: Sequence[str],
    censoring: str = "risk",
    threshold: str | None = None,
    r_squared: float | None = None,
    encoder: str | None = None,
    fine_tune: bool = False,
    external: str | None = None,
    template: Raw | None = None,
) -> Raw:
    """`template` holds other defaults than those of `run`."""
    template = template or {}
    defaults = overlay(defaults_for("own"), template)
    is_label, has_image = bool(file.get("label")), bool(file.get("image"))
    if is_label and (horizons or with_settings):
        raise InputError("A label has no time, so it takes no --horizon or --censoring-settings.")
    if (encoder or fine_tune) and not has_image:
        raise InputError("--encoder and --fine-tune need --image.")
    file = file | {"images_only": has_image and not cohort.covariates.size}
    entry: Raw = {
        "file": {
            key: value for key, value in file.items() if value or (key, value) == ("origin", 0)
        }
    }
    if not is_label:
        asked = horizons or _rounded_horizons(cohort)
        entry["horizons"] = usable_horizons(
            asked, cohort.outcome, cohort.about.time_origin
        ).tolist()
    if external:
        entry["external"] = external
    if with_settings:
        entry["censoring"] = _sizes_that_fit(cohort)
    usual = template.get("models") or default_models(is_label=is_label, has_image=has_image)
    names = [_model_name(name, defaults["models"]) for name in models or usual]
    if fine_tune and TUNED not in names:
        names.append(TUNED)
    if is_label:
        defaults["models"][TUNED]["loss"] = "logistic"
    for name in names:
        ModelSpec(**defaults["models"][name]).refuse_design(cohort.outcome, name)
    config = {
        "format": FORMAT_VERSION,
        "kind": "own",
        "seeds": defaults["seeds"],
        "device": defaults["device"],
        "min_group": cohort.patients.min_group,
        "censoring": censoring,
        "cohorts": {OWN_COHORT: entry},
        "models": {name: _model_entry(defaults["models"][name], cohort) for name in names},
        "audit": defaults["audit"],
    }
    if threshold:
        config["audit"] = defaults["audit"] | {
            "threshold": DecisionRule.of(threshold, None).given or "f1"
        }
    if r_squared is not None:
        config["r_squared"] = r_squared
    if has_image:
        config["encoder"] = encoder or defaults.get("encoder", DEFAULT_ENCODER)
    if with_trade_off or budgets or external or "trade_off" in template:
        goals = list(budgets) or defaults["trade_off"]["budgets"]
        config["trade_off"] = {"cohorts": [OWN_COHORT], "budgets": goals}
        if fine_tune:
            config["trade_off"]["plain"] = {
                key: getattr(FINE_TUNED, key) for key in _OF_FINE_TUNING
            }
    rest = {key: value for key, value in template.items() if key not in ("cohorts", "models")}
    return config | overlay(rest, config)


def write_config(config: Raw, out: Path, owned: Sequence[str]) -> None:
    """Write the config, unless that would undo a user's edits."""
    path, written = out / CONFIG, out / STATE_FOLDER / "config.sha256"
    claim(out, [CONFIG], owned)
    config = copy.deepcopy(config)
    file = config["cohorts"][OWN_COHORT]["file"]
    file["path"] = _seen_from(out, Path(file["path"]))
    if external := config["cohorts"][OWN_COHORT].get("external"):
        config["cohorts"][OWN_COHORT]["external"] = _seen_from(out, Path(external))
    if path.exists() and written.exists() and sha256(path) != written.read_text():
        raise InputError(
            f"{path} has been edited. Run it with `equisurv run --config`, or delete it to start "
            "again from this command's options."
        )
    written.unlink(missing_ok=True)
    text = yaml.safe_dump(
        config, sort_keys=False, default_flow_style=None, allow_unicode=True, width=100
    )
    write_text(path, _HEADER + text)
    write_text(written, sha256(path))


def _seen_from(folder: Path, data: Path) -> str:
    """A relative path, so that a copy of a folder with both reads its own data.

    Where they share no folder, they will not be copied together.
    """
    folder = folder.expanduser().resolve()
    is_near = data.parts[:2] == folder.parts[:2]
    return Path(os.path.relpath(data, folder)).as_posix() if is_near else str(data)


def _model_name(asked: str, known: Raw) -> str:
    for name in known:
        if name.casefold() == asked.casefold():
            return name
    raise InputError(f"There is no model '{asked}'. {suggestion(asked, known)}")


def _model_entry(settings: Raw, cohort: Cohort) -> Raw:
    """The settings that a user is most likely to edit, and all that are not the default."""
    spec, plain = ModelSpec(**settings), ModelSpec()
    shown = [] if spec.is_exact else ["penalty", "fairness_weight", "n_members", "max_epochs"]
    if len(cohort) > LARGE_ROWS and not (spec.is_exact or spec.fine_tune):
        spec = replace(spec, rows_per_epoch=LARGE_ROWS // 2)  # it settles within a few passes
    if cohort.covariates.size > LARGE_CELLS:
        spec = replace(spec, n_members=1)
    return {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in asdict(spec).items()
        if key in ("network", *shown) or value != getattr(plain, key)
    }


def _rounded_horizons(cohort: Cohort) -> np.ndarray:
    """The quartiles, rounded down to three digits so that they read well as column names."""
    return np.unique(significant(default_horizons(cohort.time), 3, np.floor))


def _sizes_that_fit(cohort: Cohort) -> Raw:
    refuse_designs(cohort)
    codes = cohort.groups.cat.codes.to_numpy()
    events = np.bincount(codes, cohort.event).astype(int)
    censored = np.bincount(codes) - events
    smallest = int(np.minimum(events, censored).argmin())
    if len(events) < 2 or min(events[smallest], censored[smallest]) < _FEWEST_IN_SETTING:
        raise InputError(
            f"The censoring settings need two groups or more, each with {_FEWEST_IN_SETTING} "
            f"events and as many censored rows. '{cohort.groups.cat.categories[smallest]}' has "
            f"{events[smallest]} and {censored[smallest]}."
        )
    size, added = (int(min(counts.min(), _MOST_IN_SETTING)) for counts in (events, censored))
    return {"events": size, "added": min(added, size), "induced": size // 2}
