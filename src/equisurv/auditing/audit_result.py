"""An audit's results. Those that are saved hold no patient's row."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from equisurv.auditing import short_answer
from equisurv.auditing.findings import Finding
from equisurv.auditing.judgement import CalibrationJudgement, Judgement
from equisurv.auditing.ledger import RANGE
from equisurv.core.errors import InputError, suggestion
from equisurv.io.csv_output import write_csv
from equisurv.io.files import json_columns, publishing, read_json, write_json
from equisurv.io.sheet import find_name
from equisurv.io.time_units import time_text
from equisurv.metrics.catalogue import CRITERIA, IN_GROUPS

if TYPE_CHECKING:
    from matplotlib.figure import Figure  # quoted below, so that `inspect.signature` works

REPORT, FIGURES, REPORT_FILES = "report.html", "figures", "report_files"
FILES = {
    "estimates": "audit.csv",
    "gaps": "gaps.csv",
    "calibration": "calibration.csv",
    "smooth_calibration": "smooth_calibration.csv",
    "concordance": "concordance.csv",
    "subgroups": "subgroups.csv",
    "thresholds": "thresholds.csv",
    "follow_up": "follow_up.csv",
    "model_differences": "model_differences.csv",
    "sites": "sites.csv",
    "site_performance": "site_performance.csv",
    "decomposition": "decomposition.csv",
    "counterfactual": "counterfactual.csv",
    "overlap": "overlap.csv",
    "development": "development.csv",
    "cohorts": "cohorts.csv",
}
OUTPUTS = (*FILES.values(), FIGURES, REPORT_FILES, REPORT)


@dataclass(frozen=True)
class AuditScope:
    """What was audited, and how. A classifier has no horizons.

    `time` is the unit of time. The verdict is on the `featured` model, at the `featured_horizon`.
    `development` says how a validated model's earlier performance was measured; it is None in a
    plain audit.
    """

    source: str
    rows: int
    patients: int
    outcome: str
    time: str | None
    cluster: str | None
    site: str | None
    models: list[str]
    horizons: list[float]
    attributes: list[str]
    threshold_rule: str
    censoring: str
    has_covariates: bool  # among the predictors of censoring
    designs: list[str]
    is_net_risk: bool
    risk_notes: list[str]
    draws: int
    seed: int
    comparisons: int
    notes: list[str]
    min_group: int
    featured: str
    featured_horizon: float | None
    scores: list[str]  # the models that give no risks
    searched: int  # how many covariates the search for subgroups had
    judgements: dict[str, CalibrationJudgement]
    incomplete_attributes: list[str]  # those with a group that is not shown
    model_is_named: bool = False
    development: str | None = None
    treatment: str | None = None
    mediators: list[str] = field(default_factory=list)


@dataclass(frozen=True, repr=False)
class Audit:
    """What `audit` or `validate` found. It shows its verdict, in print or in a notebook.

    Attributes:
        about: What was audited, and how.
        findings: Flags, cautions and context, as sentences.
        estimates, gaps: audit.csv and gaps.csv, with a row for each group, horizon and measure.
        calibration, smooth_calibration, thresholds, follow_up, concordance, subgroups,
            model_differences, sites, site_performance: The files of those names.
            With several models, each frame ends in a column `model`.
        decomposition, counterfactual, overlap: Likewise, with `mediators` or a `treatment`.
        moves: Each audited row's counterfactual move in risk. It is never saved.
        development, cohorts: From `validate`: the earlier performance, and both cohorts described.

    Example:
        >>> import pandas as pd
        >>> import equisurv as es
        >>> rows = pd.DataFrame({"risk": [0.1, 0.9] * 50, "case": [0, 1] * 50, "sex": "f"})
        >>> result = es.audit(rows, risk="risk", label="case", protected="sex")
        >>> result.estimates.query("group == 'all' and metric == 'auc'")["estimate"].item()
        1.0
    """

    about: AuditScope
    findings: list[Finding]
    estimates: pd.DataFrame
    gaps: pd.DataFrame
    calibration: pd.DataFrame
    thresholds: pd.DataFrame
    follow_up: pd.DataFrame
    model_differences: pd.DataFrame
    sites: pd.DataFrame
    smooth_calibration: pd.DataFrame
    concordance: pd.DataFrame
    subgroups: pd.DataFrame
    site_performance: pd.DataFrame
    development: pd.DataFrame
    cohorts: pd.DataFrame
    decomposition: pd.DataFrame
    counterfactual: pd.DataFrame
    overlap: pd.DataFrame
    moves: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __repr__(self) -> str:
        findings = (f"- {finding}" for finding in self.findings)
        return "\n".join([" ".join(self.verdict), self.headline, *findings])

    def _repr_html_(self) -> str:
        from equisurv.reporting.audit_report import notebook_view

        return notebook_view(self)

    @property
    def verdict(self) -> list[str]:
        """At most five sentences on the first model, or on the one that a study recommends."""
        return short_answer.verdict(self)

    @property
    def judgement(self) -> Judgement:
        """The judgement of the verdict's model; see `judgements`."""
        return self.judgements[self.about.featured]

    @property
    def judgements(self) -> dict[str, Judgement]:
        """Each model's: 'miscalibrated', 'minor miscalibration', 'adequate' or 'inconclusive'."""
        return {name: judgement for name, (judgement, _) in self.about.judgements.items()}

    @property
    def flags(self) -> list[Finding]:
        """The findings that hold up after allowing for every comparison made."""
        return [finding for finding in self.findings if finding.kind == "flag"]

    @property
    def headline(self) -> str:
        """How many findings are flagged, among how many comparisons."""
        count, made = len(self.flags), self.about.comparisons
        among = f"allowing for {made:,} comparison{'s' * (made > 1)}"
        if not made and self.about.scores and not self.about.attributes:
            return "Nothing was tested: a score is compared between groups, and none was named."
        if not made:
            return "There are too few data to test anything."
        if count:
            return f"{count:,} {'finding is' if count == 1 else 'findings are'} flagged, {among}."
        return (
            f"Nothing is flagged, {among}. This does not show that the model is fair: the "
            "intervals say how large a gap could have gone unseen."
        )

    def figures(self) -> dict[str, "Figure"]:  # noqa: UP037
        """Every figure as a matplotlib figure, under a name that suits a file."""
        from equisurv.reporting.audit_figures import drawings

        found: dict[str, Figure] = {}
        for subject, draw in drawings(self).items():
            is_taken = subject.file_stem in found
            found[f"{subject.file_stem}_{len(found)}" if is_taken else subject.file_stem] = draw()
        return found

    def save(self, folder: Path | str, figures: bool = False) -> Path:
        """Write the tables and the report into `folder`, and return the report's path.

        The report's own tables and figures go to `report_files/`, as CSV and SVG. With `figures`,
        every figure is also written to `figures/`, as PNG and PDF.
        """
        from equisurv.reporting.audit_report import write_report
        from equisurv.reporting.style import save_figure

        folder = Path(folder)
        with publishing(folder, OUTPUTS) as staging:
            for name, file in FILES.items():
                if len(frame := getattr(self, name)):
                    write_csv(staging / file, frame)
            for name, figure in self.figures().items() if figures else ():
                save_figure(
                    figure, [staging / FIGURES / f"{name}.{kind}" for kind in ("png", "pdf")]
                )
            write_report(staging / REPORT, staging / REPORT_FILES, self)
        return folder / REPORT

    def breaches(self, limits: Iterable[str]) -> list[str]:
        """A sentence for each limit, such as 'fnr=0.05' or 'sex:equal_odds=0.1', that is not met.

        A limit applies to the estimate of the largest gap. One that cannot be checked in every
        group is not met.
        """
        found = []
        for limit in limits:
            attribute, metric, most = parse_limit(limit)
            gaps = self.gaps[(self.gaps["group"] == RANGE) & (self.gaps["metric"] == metric)]
            names = self.about.attributes
            if not (names and len(gaps)):
                found.append(f"The {metric} gap was not measured, so its limit cannot be checked.")
            elif attribute:
                names = [find_name(attribute, list(gaps["attribute"].unique()), "The audit")]
            for gap in gaps[gaps["attribute"].isin(names)].to_dict("records"):
                where = f"The {metric} gap by {gap['attribute']}"
                where += (
                    ""
                    if math.isnan(gap["horizon"])
                    else f" at {time_text(gap['horizon'], self.about.time)}"
                )
                where += f" ({gap['model']})" if "model" in gap else ""
                if math.isnan(gap["estimate"]):
                    found.append(f"{where} is {gap['note']}.")
                elif gap["estimate"] > most:
                    found.append(
                        f"{where} is {gap['estimate']:.4f} ({gap['lower']:.4f} to "
                        f"{gap['upper']:.4f}), over the limit of {most:g}."
                    )
                elif self._lacks_groups(gap):
                    found.append(
                        f"{where} cannot be checked: it leaves out a group that is too small to "
                        "show or to estimate. Merge that group with another, or exclude it with "
                        "--where."
                    )
        return found

    def _lacks_groups(self, gap: Mapping[str, Any]) -> bool:
        """Whether a row of the largest gaps omits a group that is hidden or not estimable."""
        if gap["attribute"] in self.about.incomplete_attributes:
            return True
        horizon = None if math.isnan(gap["horizon"]) else gap["horizon"]
        rows = short_answer.only(self.estimates, gap.get("model", ""), horizon)
        is_compared = rows["metric"].isin(CRITERIA.get(gap["metric"], [gap["metric"]]))
        is_compared &= rows["attribute"] == gap["attribute"]
        return bool(rows.loc[is_compared, "estimate"].isna().any())

    def write_json(self, path: Path) -> None:
        """Pass the audit between the steps of a study. This is not a format to keep."""
        content = {name: json_columns(getattr(self, name)) for name in FILES}
        findings = [asdict(finding) for finding in self.findings]
        write_json(path, {"about": asdict(self.about), "findings": findings} | content)

    @classmethod
    def read_json(cls, path: Path) -> Self:
        """The audit that `write_json` kept."""
        content = read_json(path)
        frames = {name: typed_frame(pd.DataFrame(content[name])) for name in FILES}
        findings = [Finding(**finding) for finding in content["findings"]]
        about = content["about"]
        about["judgements"] = {
            name: CalibrationJudgement(*fields) for name, fields in about["judgements"].items()
        }
        return cls(AuditScope(**about), findings, **frames)


def typed_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Labels as text and all else as floats, also where a column is empty."""
    labels = {"attribute", "group", "metric", "note", "model", "site", "risk_is"}
    labels |= {"subgroup", "characteristic", "level", "statistic"}
    kinds = {name: "str" if name in labels else "float64" for name in frame.columns}
    columns = {name: cells.array.astype(kinds[name]) for name, cells in frame.items()}
    return pd.DataFrame(columns, frame.index)


def parse_limit(limit: str) -> tuple[str, str, float]:
    """The attribute (or ''), the gap and its largest allowed size."""
    subject, _, size = limit.rpartition("=")
    attribute, _, metric = (part.strip() for part in subject.rpartition(":"))
    most = float(pd.to_numeric(size, errors="coerce"))
    if not (metric and most >= 0):
        raise InputError(f"Write a limit like fnr=0.05 or sex:equal_odds=0.1; got '{limit}'.")
    gaps = [*CRITERIA, *IN_GROUPS]
    if metric.lower() not in gaps:
        raise InputError(f"There is no gap '{metric}'. {suggestion(metric, gaps)}")
    return attribute, metric.lower(), most
