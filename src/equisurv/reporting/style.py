"""One look for every figure: print-sized type and colours that the colour-blind can tell apart."""

import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from cycler import cycler
from markupsafe import Markup
from matplotlib import figure as mpl_figure
from matplotlib.typing import LineStyleType

from equisurv.io.files import atomic
from equisurv.reporting.labels import TRIAL

# Okabe and Ito's palette, with black and grey in place of its faint yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C8C8C")
DASHES: tuple[LineStyleType, ...] = ("-", "--", "-.", ":")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*", "<", ">")
PAGE_WIDTH = 7.2  # inches: two journal columns

_SETTINGS = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=COLOURS),
    "grid.color": "#E6E6E6",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.3,
    "legend.frameon": False,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "pdf.fonttype": 42,  # journals reject Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "equisurv",  # reruns give equal bytes
    "text.parse_math": False,  # a dollar sign in a label is a dollar sign
}


class Figure(mpl_figure.Figure):
    """A matplotlib figure that a notebook shows without pyplot."""

    def _repr_svg_(self) -> str:
        return str(as_svg(self))


@contextmanager
def style() -> Iterator[None]:
    """Draw and save figures inside this. It also works as a decorator."""
    with mpl.rc_context(_SETTINGS), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def pen(place: int) -> dict[str, Any]:
    """The colour and dashes of a figure's first, second, ... line."""
    return {"color": COLOURS[place % len(COLOURS)], "linestyle": DASHES[place % len(DASHES)]}


def dot(place: int) -> dict[str, Any]:
    """Likewise for points."""
    marker = MARKERS[place % len(MARKERS)]
    return pen(place) | {"linestyle": "none", "marker": marker, "markersize": 3.5}


@style()
def save_figure(figure: mpl_figure.Figure, paths: Iterable[Path], is_trial: bool = False) -> None:
    """As PNG or PDF, with no date, so that reruns give equal bytes."""
    if is_trial:
        figure.suptitle(TRIAL, color=COLOURS[1], fontsize=8.5)
    if engine := figure.get_layout_engine():  # or each format lays it out, and draws it twice
        engine.execute(figure)
        figure.set_layout_engine(None)
    for path in paths:
        metadata = {"CreationDate": None} if path.suffix == ".pdf" else {}
        with atomic(path) as partial:
            figure.savefig(partial, dpi=300, metadata=metadata)


@style()
def as_svg(figure: mpl_figure.Figure) -> Markup:
    """For a page, in which its text stays text. matplotlib escapes that."""
    stream = io.StringIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(stream, format="svg", metadata=no_metadata)
    return Markup("<svg" + stream.getvalue().partition("<svg")[2])


def shortened(label: str, most: int = 28) -> str:
    """Cut in the middle, since the labels of crossed groups differ at both ends."""
    return label if len(label) <= most else f"{label[: most // 2]}…{label[1 - most // 2 :]}"
