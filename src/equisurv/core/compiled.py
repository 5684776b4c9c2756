"""Loops that numba compiles, for sums that whole-array operations would take many passes over."""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from typing import Annotated, Any

import numpy as np

# The types of a loop's arguments, to which they are converted. Only an Output may be written to.
Doubles = Annotated[np.ndarray, "float64", 1]
Longs = Annotated[np.ndarray, "int64", 1]
Flags = Annotated[np.ndarray, "bool", 1]
Matrix = Annotated[np.ndarray, "float64", 2]
Output = Annotated[np.ndarray, "float64", 1, "written"]


def compiled[**Parameters, Result](
    loop: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """On its first call, and kept on disk. It checks no index, and may call no other loop."""

    annotations = [each.annotation for each in inspect.signature(loop).parameters.values()]

    @cache
    def build() -> Any:
        import numba

        def type_of(annotation: Any) -> Any:
            if annotation in (int, float):
                return numba.int64 if annotation is int else numba.float64
            kind, dimensions, *written = annotation.__metadata__
            return numba.types.Array(
                numba.from_dtype(np.dtype(kind)), dimensions, "C", readonly=not written
            )

        signature: Any = tuple(map(type_of, annotations))
        options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc"}}
        try:
            return numba.njit(signature, cache=True, **options)(loop)
        except RuntimeError, OSError:  # there is nowhere to keep it
            return numba.njit(signature, **options)(loop)

    @wraps(loop)
    def call(*arguments: Any) -> Any:
        try:
            return build()(*arguments)
        except TypeError:  # trying first is much quicker than converting every time
            return build()(*map(_converted, arguments, annotations, strict=True))

    return call  # type: ignore[return-value]


def _converted(argument: Any, annotation: Any) -> Any:
    if annotation in (int, float):
        return annotation(argument)
    kind, _, *written = annotation.__metadata__
    return argument if written else np.ascontiguousarray(argument, kind)
