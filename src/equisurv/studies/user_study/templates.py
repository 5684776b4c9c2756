"""A config that names no data: other defaults for `equisurv run DATA`."""

from pathlib import Path

from equisurv.core.errors import InputError, suggestion
from equisurv.io.columns import protected_column
from equisurv.io.loading import load_sheet
from equisurv.io.read_options import ReadOptions
from equisurv.io.spelling import fold
from equisurv.studies.location import ROOT
from equisurv.studies.resolving import Raw

SHIPPED = ROOT / "configs"


def find_config(given: Path) -> Path:
    """A file, or the name of a config that comes with equisurv."""
    shipped = {path.stem: path for path in SHIPPED.glob("*.yaml")}
    if not (given.is_file() or str(given) in shipped):
        raise InputError(f"There is no config {given}. {suggestion(str(given), shipped)}")
    return given if given.is_file() else shipped[str(given)]


def template_file(config: Raw) -> Raw | None:
    """Its description of a file, unless it names one."""
    cohorts = config.get("cohorts")
    entry = next(iter(cohorts.values()), None) if isinstance(cohorts, dict) else None
    file = entry.get("file") if isinstance(entry, dict) else None
    return file if isinstance(file, dict) and "path" not in file else None


def with_template(file: Raw, template: Raw) -> Raw:
    """The options that were given come first. An attribute that the data lack is passed over."""
    if file["event"]:
        template = {key: value for key, value in template.items() if key != "label"}
    merged = file | {key: value for key, value in template.items() if not file.get(key)}
    if not file["protected"]:
        reading = ReadOptions.of(file["sheet"], file["encoding"])
        names = set(map(fold, load_sheet(file["path"], reading).names))
        asked = merged["protected"]
        merged["protected"] = [each for each in asked if fold(protected_column(each)) in names]
    return merged
