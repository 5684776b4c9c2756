"""From a user's config file to a complete, checked study."""

import copy
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from equisurv.core.errors import InputError, suggestion
from equisurv.core.names import BASES, DATA_SET_IMAGE, PAPER_MODELS
from equisurv.core.outcome import LABEL_HORIZON
from equisurv.io.sealed import FORMAT_VERSION
from equisurv.io.suffixes import WORKBOOKS
from equisurv.metrics.budgets import Budget
from equisurv.metrics.catalogue import MEASURES, RISK_ODDS
from equisurv.models.presets import OWN_MODELS
from equisurv.models.spec import ModelSpec
from equisurv.studies.config import (
    PUBLIC_COHORTS,
    AuditOptions,
    CohortEntry,
    Study,
)
from equisurv.studies.location import ROOT

Raw = dict[str, Any]
BUILT_IN = {"models": PAPER_MODELS, "cohorts": (*PUBLIC_COHORTS, "seer")}
_REPLACED_WHOLE = ("panels", "in_training", "after_training")


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, whose first value would otherwise vanish."""

    def compose_mapping_node(self, anchor: Any) -> Any:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(None, None, f"'{key.value}' is repeated", key.start_mark)
            seen.add(str(key.value))
        return node


def read_config(path: Path) -> Raw:
    try:
        with path.open("rb") as stream:
            content = yaml.load(stream, _Loader)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict | None):
        raise InputError(f"{path} must hold keys and values, such as `seeds: [0, 1]`.")
    return content or {}


def resolve(given: Mapping[str, Any], relative_to: Path, *, strict: bool = True) -> Study:
    """Fill in what `given` leaves out from the defaults, and check the result.

    `cohorts` and `models`, where given, list exactly what runs. An entry with a default's name
    starts from that default.
    """
    if isinstance(given.get("format"), int) and given["format"] > FORMAT_VERSION:
        raise InputError(f"This config has format {given['format']}. Upgrade equisurv to run it.")
    is_format_1 = str(given.get("format")) == "1"
    if str(given.get("format")) != str(FORMAT_VERSION):
        given = _with_new_measure_names(given)
    defaults = defaults_for(str(given.get("kind", "paper")))
    try:
        # As JSON and strictly, so that neither `yes` nor "5" passes for a number.
        merged = _merge(defaults, _from_format_1(given) if is_format_1 else given)
        text = json.dumps(_numbers_in_place(merged), default=str)
        study = Study.model_validate_json(text, strict=strict)
    except ValidationError as error:
        faults = "\n".join(f"  {_describe(fault)}" for fault in error.errors()[:10])
        raise InputError(f"The config cannot be used:\n{faults}") from None
    _check_references(study, defaults)
    study = _without_idle(study, defaults) if is_format_1 else study
    _check_settings(study, defaults)
    study = _with_export(_with_files_found(study, relative_to))
    study = _for_images(_for_label(study))
    return _as_trial(study) if study.quick else study


def defaults_for(kind: str) -> Raw:
    """The paper's config. A study of one's own has other models, and none of the paper's extras."""
    paper = read_config(ROOT / "config.yaml")
    if kind != "own":
        return paper
    # Only the paper's own tables take Breslow's ties.
    models = {name: spec | {"ties": "efron"} for name, spec in paper["models"].items()}
    models |= {name: asdict(spec) for name, spec in OWN_MODELS.items()}
    no_extras: Raw = {"cohorts": [], "stress_tests": [], "moves": [], "dependent_censoring": None}
    trade_off = paper["trade_off"] | no_extras
    return paper | {
        "missing": "model",
        "models": models,
        "censoring_models": sorted(models),
        "trade_off": trade_off,
        "audit": AuditOptions().model_dump(),
    }


def _with_new_measure_names(given: Mapping[str, Any]) -> Mapping[str, Any]:
    """Before format 2, a budget called probabilistic equal odds `equal_odds`."""
    trade_off = given.get("trade_off")
    if not (isinstance(trade_off, dict) and isinstance(trade_off.get("budgets"), list)):
        return given
    budgets = [re.sub(r"\bequal_odds", RISK_ODDS, str(text)) for text in trade_off["budgets"]]
    return {**given, "trade_off": trade_off | {"budgets": budgets}}


def _from_format_1(given: Mapping[str, Any]) -> Raw:
    """Format 1 filled in missing values, and read a workbook's first table."""
    migrated = {"missing": "fill", **copy.deepcopy(dict(given)), "format": FORMAT_VERSION}
    cohorts = migrated.get("cohorts")
    for entry in cohorts.values() if isinstance(cohorts, dict) else ():
        file = entry.get("file") if isinstance(entry, dict) else None
        if isinstance(file, dict) and Path(str(file.get("path"))).suffix.lower() in WORKBOOKS:
            file.setdefault("sheet", 1)
    return migrated


def _idle_changes(study: Study, defaults: Raw) -> Iterator[tuple[str, str, Any]]:
    """Each model's settings that differ from their default in vain, with that default."""
    for name, spec in study.models.items():
        usual = asdict(ModelSpec()) | defaults["models"].get(name, {})
        for setting in spec.idle_settings:
            if getattr(spec, setting) != usual[setting]:
                yield name, setting, usual[setting]


def _without_idle(study: Study, defaults: Raw) -> Study:
    models = dict(study.models)
    for name, setting, usual in _idle_changes(study, defaults):
        models[name] = replace(models[name], **{setting: usual})
    return _changed(study, models=models)


def _check_settings(study: Study, defaults: Raw) -> None:
    for name, setting, _ in _idle_changes(study, defaults):
        try:
            study.models[name].refuse_idle([setting])
        except InputError as error:
            raise InputError(f"models.{name}.{error}") from None


def overlay(default: Any, value: Any) -> Any:
    if not (isinstance(default, dict) and isinstance(value, dict)):
        return value
    merged = dict(default)
    for key, entry in value.items():
        merged[key] = entry if key in _REPLACED_WHOLE else overlay(default.get(key), entry)
    return merged


def _merge(defaults: Raw, given: Mapping[str, Any]) -> Raw:
    merged = overlay(defaults, dict(given))
    for key in ("cohorts", "models"):
        entries = given.get(key)
        entries = dict.fromkeys(map(str, entries)) if isinstance(entries, list) else entries
        if isinstance(entries, dict):
            for name in entries if key == "models" else ():
                if not entries[name] and name not in defaults[key]:
                    hint = suggestion(str(name), defaults[key])
                    fault = f"The model '{name}' is not built in, and has no settings."
                    raise InputError(f"{fault} {hint}")
            merged[key] = {
                name: overlay(defaults[key].get(name), {} if entry is None else entry)
                for name, entry in entries.items()
            }
    return merged


def _numbers_in_place(value: Any) -> Any:
    """YAML reads 1e-3 as text, which nobody means."""
    if isinstance(value, dict):
        return value | {key: _numbers_in_place(value[key]) for key in value if key != "file"}
    if isinstance(value, list):
        return [_numbers_in_place(entry) for entry in value]
    is_number = isinstance(value, str) and re.fullmatch(r"\d+\.?\d*[eE][-+]?\d+", value)
    return float(value) if is_number else value


def _describe(fault: Any) -> str:
    place = ".".join(str(part) for part in fault["loc"])
    if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        *section, key = fault["loc"]
        return f"{place}: unknown key. {suggestion(str(key), _keys_at(section))}"
    if fault["type"] == "value_error":
        return f"{place}: {fault['ctx']['error']}".removeprefix(": ")
    if fault["type"] == "literal_error" and isinstance(fault["input"], str):
        choices = re.findall(r"'(.*?)'", fault["ctx"]["expected"])
        return f"{place}: {fault['msg']}. {suggestion(str(fault['input']), choices)}"
    found = "" if fault["type"] == "missing" else f"; got {fault['input']!r}"
    return f"{place}: {fault['msg']}{found}."


def _keys_at(place: list[str | int]) -> list[str]:
    schema = Study.model_json_schema()

    def opened(node: Raw) -> Raw:
        node = node.get("anyOf", [node])[0]
        return schema["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node

    node = schema
    for part in place:
        entries = node.get("patternProperties", {})
        node = opened(node.get("properties", {}).get(part) or next(iter(entries.values())))
    return list(node["properties"])


def _check_references(study: Study, defaults: Raw) -> None:
    """A name that is not in use is skipped if it is a default's, and is a slip if not."""

    def references() -> Iterator[tuple[str, str, list[str]]]:
        yield "models", "censoring_models", study.censoring_models
        yield "models", "figure1", [study.figure1.plain, study.figure1.fair]
        yield "models", "figure2", [study.figure2.plain, study.figure2.fair]
        yield "models", "tuning.models", study.tuning.models
        yield "cohorts", "figure1.cohorts", study.figure1.cohorts
        yield "cohorts", "figure2.panels", list(study.figure2.panels)
        yield "cohorts", "tuning.cohorts", study.tuning.cohorts
        yield "cohorts", "trade_off.cohorts", study.trade_off.cohorts
        yield "cohorts", "trial.cohorts", study.trial.cohorts

    for kind, place, names in references():
        known = {*getattr(study, kind), *defaults[kind], *BUILT_IN[kind]}
        for name in set(names) - known:
            hint = suggestion(name, known)
            raise InputError(f"{place} names '{name}', which is not in {kind}. {hint}")


def _with_files_found(study: Study, folder: Path) -> Study:
    def found(path: Path) -> Path:
        full = (folder / path.expanduser()).resolve()
        if not full.exists():
            raise InputError(f"The data file {full} does not exist.")
        return full

    def with_files(entry: CohortEntry) -> CohortEntry:
        if not entry.file:
            return entry
        path = found(entry.file.path)
        file = _changed(entry.file, path=path, image=image_column(path, entry.file.image))
        return _changed(entry, file=file, external=entry.external and found(entry.external))

    cohorts = {name: with_files(entry) for name, entry in study.cohorts.items()}
    export = study.seer_export and found(study.seer_export)
    return _changed(
        study, cohorts=cohorts, seer_export=export, encoder=encoder_name(study.encoder, folder)
    )


def image_column(data: Path, given: str | None) -> str | None:
    """A folder of chest X-rays has its own."""
    return given or (DATA_SET_IMAGE if data.is_dir() else None)


def encoder_name(given: str, folder: Path) -> str:
    """A local encoder by its full path."""
    local = (folder / Path(given).expanduser()).resolve()
    if not local.is_dir() and given.startswith((".", "/", "~")):
        raise InputError(f"The encoder's folder {local} does not exist.")
    return str(local) if local.is_dir() else given


def _for_label(study: Study) -> Study:
    """A label is an outcome with one horizon and no censoring."""
    if not study.has_label:
        return study
    trade_off = study.trade_off
    for name in (name for text in trade_off.budgets for name in Budget.parse(text).measures):
        if MEASURES[name].needs_time:
            raise InputError(f"A budget cannot use '{name}', which needs a time and not a label.")
    methods = {
        name: each for name, each in trade_off.in_training.items() if "censoring" not in name
    }
    cohorts = {
        name: _changed(each, horizons=[LABEL_HORIZON]) for name, each in study.cohorts.items()
    }
    return _changed(study, cohorts=cohorts, trade_off=_changed(trade_off, in_training=methods))


def _for_images(study: Study) -> Study:
    """An image has no additive term, and an ensemble of tuned encoders would cost too much."""
    trade_off = study.trade_off
    for name, spec in {**study.models, "trade_off.plain": trade_off.plain}.items():
        spec.refuse_inputs(study.has_images, name)
    if study.own_file and study.own_file.images_only and not study.has_images:
        raise InputError("--images-only needs --image.")
    if not study.has_images:
        return study
    ensemble = replace(trade_off.ensemble, network="mlp")
    ensemble = trade_off.plain if trade_off.plain.fine_tune else ensemble
    return _changed(study, trade_off=_changed(trade_off, ensemble=ensemble))


def _with_export(study: Study) -> Study:
    """Put the real SEER cohort in the simulated one's place."""
    if not study.seer_export or "seer" in study.cohorts:
        return study

    def renamed(section: Any) -> Any:
        names = ["seer" if name == "seer_simulated" else name for name in section.cohorts]
        return _changed(section, cohorts=names)

    cohorts = dict(study.cohorts)
    cohorts["seer"] = _changed(cohorts.pop("seer_simulated", CohortEntry()), simulation=None)
    figure1, trade_off = renamed(study.figure1), renamed(study.trade_off)
    return _changed(study, cohorts=cohorts, figure1=figure1, trade_off=trade_off)


def _as_trial(study: Study) -> Study:
    trial, trade_off = study.trial, study.trade_off
    cohorts = {
        name: entry for name, entry in study.cohorts.items() if name in trial.cohorts or entry.file
    }
    if "seer" in study.cohorts:
        # An export is tried whole: the censoring settings need more patients than a trial has.
        cohorts["seer"] = _changed(study.cohorts["seer"], censoring=None)
    if not cohorts:
        raise InputError("A trial run keeps only trial.cohorts, and none of those is in cohorts.")

    def brief(spec: ModelSpec) -> ModelSpec:
        epochs, members = min(spec.max_epochs, trial.max_epochs), min(spec.n_members, trial.members)
        return replace(spec, max_epochs=epochs, n_members=members)

    return _changed(
        study,
        seeds=study.seeds[:1],
        cohorts=cohorts,
        settings=[setting for setting in study.settings if setting in trial.settings],
        models={name: brief(spec) for name, spec in study.models.items()},
        figure1=_changed(study.figure1, cohorts=trial.cohorts if study.figure1.cohorts else []),
        figure2=_changed(study.figure2, members=min(study.figure2.members, trial.members)),
        audit=_changed(study.audit, draws=min(study.audit.draws, trial.draws)),
        trade_off=_changed(
            trade_off,
            in_training={
                name: each
                for name, each in trade_off.in_training.items()
                if name in trial.in_training
            },
            stress_tests=[name for name in trade_off.stress_tests if name in trial.stress_tests],
            moves=[name for name in trade_off.moves if name in trial.moves],
            **{name: brief(getattr(trade_off, name)) for name in BASES},
        ),
    )


def _changed(section: Any, **changes: Any) -> Any:
    return section.model_copy(update=changes)
