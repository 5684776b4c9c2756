"""A finished table, and its CSV, Markdown and LaTeX forms."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from equisurv.io.csv_output import write_csv
from equisurv.io.files import write_text
from equisurv.reporting.labels import TRIAL, cohort_label, metric_label, setting_label

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "\n": " "},
    **{"±": r"$\pm$", "↑": r"$\uparrow$", "↓": r"$\downarrow$"},
}
_LABELS = {"cohort": cohort_label, "setting": setting_label}


@dataclass(frozen=True)
class Table:
    caption: str
    numbers: pd.DataFrame
    text: pd.DataFrame  # the same, rounded and labelled for a reader
    labels: int  # how many columns name the row
    prose: tuple[str, ...] = ()  # columns of sentences

    def marked(self, is_trial: bool) -> Table:
        if not is_trial:
            return self
        numbers = self.numbers.assign(note=TRIAL)
        return replace(self, caption=f"{self.caption} {TRIAL}", numbers=numbers)

    def save(self, csv: Path, markdown: Path, latex: Path) -> None:
        write_csv(csv, self.numbers, float_format="%.6g")
        write_text(markdown, self.markdown())
        write_text(latex, self.latex())

    def to_json(self) -> dict[str, Any]:
        parts = {"caption": self.caption, "labels": self.labels, "prose": self.prose}
        return parts | {"content": self.text.to_dict("split", index=False)}

    def markdown(self) -> str:
        def line(cells: Any) -> str:
            return "| " + " | ".join(map(_markdown, cells)) + " |"

        rule = "|" + ":--|" * self.labels + "--:|" * (self.text.shape[1] - self.labels)
        body = map(line, self.text.itertuples(index=False))
        return "\n".join([_markdown(self.caption), "", line(self.text.columns), rule, *body]) + "\n"

    def latex(self) -> str:
        """A `longtable`. A repeated first cell is left blank, and a new one starts a section."""

        def line(cells: Any) -> str:
            return " & ".join(map(_latex, cells)) + r" \\"

        columns = "l" * self.labels + "r" * (self.text.shape[1] - self.labels)
        head = [r"\toprule", re.sub(r"F\\_(\w+)", r"$F_{\1}$", line(self.text.columns))]
        body, previous = list[str](), None
        for first, *rest in self.text.itertuples(index=False):
            if not body or (self.labels > 1 and first != previous):
                body.append(r"\midrule")
            body.append(line(["" if first == previous else first, *rest]))
            previous = first
        caption = _latex(re.sub(r"^Table \d+\. ", "", self.caption))
        lines = [
            r"% Needs \usepackage{booktabs,longtable}.",
            r"{\scriptsize\setlength{\tabcolsep}{4pt}",
            rf"\begin{{longtable}}{{{columns}}}",
            rf"\caption{{{caption}}} \\",
            *[*head, r"\endfirsthead", *head, r"\midrule", r"\endhead", *body],
            r"\bottomrule",
            r"\end{longtable}}",
        ]
        return "\n".join(lines) + "\n"


def summary_table(caption: str, metrics: pd.DataFrame, keys: list[str], names: list[str]) -> Table:
    """The mean and standard deviation over seeds, in a row for each `keys` and a column a name."""
    rows = pd.MultiIndex.from_frame(metrics[keys].drop_duplicates())
    found = metrics.groupby([*keys, "metric"])["value"].agg(["mean", "std", "count", "size"])
    found["text"] = [_mean_and_spread(*row) for row in found.itertuples(index=False)]
    wide = found.unstack("metric")
    wide = wide.reindex(rows if len(keys) > 1 else rows.get_level_values(0))
    numbers = rows.to_frame(index=False)
    text = pd.DataFrame({key.capitalize(): numbers[key].map(_LABELS.get(key, str)) for key in keys})
    for name in names:
        numbers[name], numbers[f"{name}_sd"] = wide["mean", name].array, wide["std", name].array
        text[metric_label(name)] = wide["text", name].astype("str").fillna("").array
    errors = metrics.loc[metrics["metric"].str.endswith("_sampling_se"), "value"]
    if len(errors):
        caption += (
            " Pairwise measures in large sets come from a sample of rows, with a standard error "
            f"of at most {errors.max():.1g}."
        )
    return Table(caption, numbers, text, len(keys))


def _mean_and_spread(mean: float, spread: float, estimable: int, seeds: int) -> str:
    if not estimable:
        return "not estimable"
    text = f"{mean:.3f} ± {spread:.3f}" if estimable > 1 else f"{mean:.3f}"
    return text if estimable == seeds else f"{text} ({estimable} of {seeds} seeds)"


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&$~]|\b_|_\b)", r"\\\1", text).replace("\n", " ")


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)
