"""Self-contained HTML pages. Every value is escaped, and the page may load nothing."""

import base64
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from equisurv.io.csv_output import marked_as_net, write_csv
from equisurv.io.files import write_text
from equisurv.io.time_units import time_text


def write_page(
    path: Path,
    template: str,
    files: Path | None = None,
    *,
    is_net_risk: bool = False,
    **content: Any,
) -> None:
    """The tables and drawings that the page names are also written into the folder `files`."""
    kept: dict[str, pd.DataFrame | str] = {}
    text = render(template, None if files is None else kept, **content)
    for name, item in kept.items():
        assert files
        if isinstance(item, str):
            write_text(files / name, item)
        else:
            write_csv(files / name, marked_as_net(item) if is_net_risk else item)
    write_text(path, text)


def render(template: str, kept: dict[str, pd.DataFrame | str] | None, **content: Any) -> str:
    """A template's `keep(name, item)` puts a table or an SVG into `kept`, and gives its name."""

    def keep(name: str, item: pd.DataFrame | str) -> str:
        if kept is None:
            return ""
        stem, suffix = file_stem(name), "svg" if isinstance(item, str) else "csv"
        is_taken = f"{stem}.{suffix}".casefold() in map(str.casefold, kept)
        file = f"{stem}_{len(kept)}.{suffix}" if is_taken else f"{stem}.{suffix}"
        kept[file] = item
        return file

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("equisurv.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"keep": keep, "time_text": time_text}
    environment.filters |= {"png": _png_address, "number": number, "thousands": "{:,}".format}
    environment.filters |= {"frame": lambda parts: pd.DataFrame(**parts), "and_list": and_list}
    return environment.get_template(template).render(content)


def file_stem(*parts: str) -> str:
    return (
        re.sub(r"[^\w-]+", "-", "_".join(filter(None, parts)))
        .encode()[:150]
        .decode(errors="ignore")
    )


def and_list(items: Iterable[object]) -> str:
    *first, last = [str(item) for item in items] or [""]
    return f"{', '.join(first)} and {last}" if first else last


def number(value: float | None, digits: int = 3) -> str:
    return "n/a" if value is None or math.isnan(value) else f"{value:z,.{digits}f}"


def change_text(row: Any, with_start: bool = True) -> str:
    """Like '0.132, +0.004 (+0.001 to +0.007)'."""
    if math.isnan(row["change"]):
        return "not estimable"
    change, lower, upper = (f"{row[key]:+z.4f}" for key in ("change", "lower", "upper"))
    start = f"{row['before']:.4f}, " if with_start else ""
    return f"{start}{change}\n({lower} to {upper})"


def _png_address(content: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(content).decode()
