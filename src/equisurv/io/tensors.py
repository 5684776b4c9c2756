"""Named arrays with a JSON description, in one safetensors file."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from equisurv.io.files import atomic

_TYPES = {"BOOL": "?", "I8": "i1", "I32": "<i4", "I64": "<i8", "F32": "<f4", "F64": "<f8"}


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray], about: Any = None) -> None:
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    with atomic(path) as partial:
        partial.touch()
        usual_mode = partial.stat().st_mode
        try:
            save_file(contiguous, partial, {"about": json.dumps(about)})
        except SafetensorError as error:
            raise OSError(f"Cannot write {path}: {error}") from None
        partial.chmod(usual_mode)  # safetensors makes its files private, whatever the umask


def under(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """The arrays whose names start with `prefix`, by the rest of their names."""
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def load_arrays(
    path: Path, wanted: Callable[[str], bool] = lambda name: True
) -> tuple[dict[str, np.ndarray], Any]:
    with safe_open(path, "numpy") as stored:
        arrays = {name: stored.get_tensor(name) for name in filter(wanted, stored.keys())}
        return arrays, json.loads(stored.metadata()["about"])


def map_arrays(path: Path) -> tuple[dict[str, np.ndarray], Any]:
    """As `load_arrays`, but what is never used is never read, and jobs share the rest's memory."""
    content = np.memmap(path, mode="c").view(np.ndarray)
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start].tobytes())
    about, arrays = json.loads(header.pop("__metadata__")["about"]), {}
    for name, entry in header.items():
        first, last = entry["data_offsets"]
        values = content[start + first : start + last].view(_TYPES[entry["dtype"]])
        arrays[name] = values.reshape(entry["shape"])
    return arrays, about
