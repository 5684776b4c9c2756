"""Per-row records of what a prediction assumed, and the `status` text that reports them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from equisurv.core.arrays import Bools, Ints

Action = Literal["refused", "imputed", "extrapolated"]
ACTIONS: tuple[Action, ...] = ("refused", "imputed", "extrapolated")
STATUS_OK = "ok"
STATUS_PATTERN = rf"(?s){STATUS_OK}|({'|'.join(ACTIONS)}): .+"


@dataclass(frozen=True)
class RowFlag:
    """An `action` that was taken in the rows of `mask`, which has shape (rows,).

    `label` names the column in the status, and holds no cell's value. `warning` may quote cells,
    so it is for the terminal only; it is empty if the action needs no warning.
    """

    action: Action
    label: str
    mask: Bools
    warning: str = ""


def format_status(flags: Sequence[RowFlag], index: pd.Index) -> pd.Series:
    """Format each row's status, such as 'ok' or 'imputed: bili, copper; extrapolated: age'.

    Args:
        flags: The flags of all rows. A refused row reports only why it was refused.
        index: The rows' index.

    Returns:
        A series of text with that index.
    """
    combination_codes: Ints = np.zeros(len(index), dtype=np.intp)
    for flag in flags:
        combination_codes = pd.factorize(2 * combination_codes + flag.mask)[0]
    first_rows = np.unique(combination_codes, return_index=True)[1]
    texts = [_format_flags([flag for flag in flags if flag.mask[row]]) for row in first_rows]
    return pd.Series(np.array(texts, dtype=object)[combination_codes], index, dtype="str")


def _format_flags(flags: Sequence[RowFlag]) -> str:
    parts = []
    for action in ACTIONS:
        labels = dict.fromkeys(flag.label for flag in flags if flag.action == action)
        if labels:
            parts.append(f"{action}: {', '.join(labels)}")
            if action == "refused":
                break
    return "; ".join(parts) or STATUS_OK
