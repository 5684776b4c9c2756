"""The file in which a study names the model to use."""

from pathlib import Path
from typing import Any

from equisurv.io.files import write_json
from equisurv.io.sealed import FORMAT_VERSION, read_sealed, sealed


def write_recommendation(path: Path, content: dict[str, Any]) -> None:
    write_json(path, sealed("recommendation", FORMAT_VERSION, content))


def read_recommendation(study: Path) -> dict[str, Any] | None:
    """None if the folder is not that of a finished study."""
    path = study / "recommendation.json"
    return read_sealed(path, "recommendation", FORMAT_VERSION) if path.is_file() else None
