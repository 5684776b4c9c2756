"""JSON files that users keep. Each names its kind and format, and carries a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any

from equisurv.core.errors import InputError
from equisurv.io.files import read_json

# Of saved models, saved mitigations and configs alike.
FORMAT_VERSION = 3


def sealed(kind: str, version: int, content: dict[str, Any]) -> dict[str, Any]:
    document = {"equisurv": kind, "format": version, **content}
    return document | {"checksum": _checksum(document)}


def read_sealed(path: Path, kind: str, newest: int) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path.parent} is not a saved {kind}: it has no {path.name}.")
    document = _read(path)
    if document.get("equisurv") != kind or not isinstance(document.get("format"), int):
        raise InputError(f"{path} is damaged, or is not a {kind} saved by equisurv.")
    if document["format"] > newest:
        raise InputError(
            f"{path} has format {document['format']}, from a newer equisurv; this one reads "
            f"formats up to {newest}. Upgrade equisurv."
        )
    if document.pop("checksum", None) != _checksum(document):
        raise InputError(f"{path} is damaged: it has changed since it was saved.")
    return document


def is_ours(path: Path, kind: str) -> bool:
    return path.is_file() and _read(path).get("equisurv") == kind


def _read(path: Path) -> dict[str, Any]:
    try:
        document = read_json(path)
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}


def _checksum(document: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
