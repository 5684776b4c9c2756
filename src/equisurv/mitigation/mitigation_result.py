"""A learnt mitigation beside what it did on rows that it had not seen."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import pandas as pd

from equisurv.auditing.audit_data import AuditData
from equisurv.auditing.audit_result import REPORT, REPORT_FILES
from equisurv.core.errors import listing
from equisurv.core.groups import OTHER_LABEL, group_name, unlike_all
from equisurv.core.names import method_label
from equisurv.io.csv_output import marked_as_net, write_csv
from equisurv.io.files import publishing
from equisurv.io.loading import Data
from equisurv.metrics.catalogue import describe
from equisurv.mitigation.advice import Evidence
from equisurv.mitigation.changes import change_records
from equisurv.mitigation.disclosure_control import LINEAR_METHODS, round_brier_scores
from equisurv.mitigation.learnt_map import FILE, Mitigation
from equisurv.mitigation.methods import EVENING, THRESHOLDS
from equisurv.mitigation.settings import MethodSettings
from equisurv.mitigation.thresholds import ALWAYS, NEVER
from equisurv.mitigation.trial import Tried

OUTPUTS = (FILE, "groups.csv", "overall.csv", REPORT_FILES, REPORT)
_FIXED_DECISIONS = {ALWAYS: (0.0, math.inf), NEVER: (math.inf, 0.0)}  # threshold, cost ratio


@dataclass(frozen=True, repr=False)
class MitigationResult:
    """What `mitigate` learnt, and whether to apply it. It shows that in print, or in a notebook.

    Attributes:
        mitigation: The learnt map, which `apply` uses and `save` stores.
        groups: Each group's measures before and after, and their change with a 95% interval.
        overall: The measures of the whole sample, before and after.
        weight: The method's weight, its tolerance, or its sensitivity.
        rows: How many rows it was learnt on, and tested on.
        folds: Into how many folds they were divided for cross-fitting; 0 with test rows.
        notes, cautions: How the data were read; what risk means, and which rows are left out.

    Example:
        >>> import pandas as pd
        >>> import equisurv as es
        >>> rows = pd.DataFrame({"risk": [0.1, 0.9] * 50, "case": [0, 1] * 50, "sex": "f"})
        >>> es.mitigate(rows, method="shrinkage", risk="risk", label="case").decision
        'do not apply it'
    """

    mitigation: Mitigation
    groups: pd.DataFrame
    overall: pd.DataFrame
    weight: float
    budget: str | None
    horizons: list[float]
    rows: tuple[int, int]
    folds: int
    censoring: str
    notes: list[str]
    cautions: list[str]

    @classmethod
    def of(
        cls,
        settings: MethodSettings,
        blank: Mitigation,
        trial: Tried,
        learnt_on: int,
        data: AuditData,
        notes: list[str],
    ) -> Self:
        """Measure and judge a trial. `blank` is its mitigation, as yet without a map."""
        paired, about = trial.paired, data.cohort.about
        names = {unlike_all(group): label_of(blank, group) for group in blank.groups}
        evidence = Evidence.of(settings, paired, names if blank.levels else {})
        advice, groups = evidence.advice(), pd.DataFrame(change_records([paired], evidence.changes))
        mitigation = replace(
            blank, map=trial.mapping, decision=advice.decision, verdict=str(advice)
        )
        cautions = [
            *mitigation.lots_notice,
            *about.risk_notes,
            *paired.rows.evaluation.left_out_notes(about.time_unit),
        ]
        small = [
            name
            for name, has_rule in zip(names.values(), trial.has_rule, strict=True)
            if not has_rule
        ]
        if small and mitigation.uses_groups and settings.method != "multicalibration":
            cautions.append(
                f"These have too few patients or events, and get the common rule: {listing(small)}."
            )
        if paired.rows.total_rows is not None:
            cautions.append(
                "The whole sample's results leave out the groups without both error rates, which "
                "subtraction would otherwise disclose."
            )
        if blank.is_score:
            cautions.append("A score gives no risk, so 'before' is the observed risk for everyone.")
        table = pd.DataFrame(evidence.overall, ["before", "after"]).T.rename_axis("metric")
        if paired.rows.evaluation.x is None:  # every distance between patients is then zero
            table = table.rename(index={"f_i": "f_i_bound"})
        table = table.reset_index()
        if settings.method in LINEAR_METHODS:
            groups, table = round_brier_scores(groups, table, paired.rows)
        return cls(
            mitigation,
            groups,
            table,
            weight=getattr(trial.mapping, "weight", 0.0),
            budget=settings.budget,
            horizons=blank.horizons,
            rows=(learnt_on, len(paired.rows.groups)),
            folds=len(paired.refits),
            censoring=data.censoring,
            notes=notes,
            cautions=cautions,
        )

    def __repr__(self) -> str:
        changes = (
            f"- {describe(metric).label}: {before:z.4f} to {after:z.4f}".replace("nan", "n/a")
            for metric, before, after in self.overall.itertuples(index=False)
        )
        return "\n".join([self.headline, *self.cautions, *changes, self.verdict])

    def _repr_html_(self) -> str:
        from equisurv.reporting.mitigation_report import notebook_view

        return notebook_view(self)

    @property
    def headline(self) -> str:
        """The method, its setting, and the numbers of rows."""
        method, setting = self.mitigation.method, ""
        if method in THRESHOLDS:
            setting = f" {'of' if method == 'sensitivity' else 'within'} {self.weight:g}"
        elif method in EVENING:
            setting = f" with weight {self.weight:g}"
        if self.budget:
            setting += f", chosen for {self.budget}"
        tested = (
            f"judged in {self.folds} folds, each by a fit to the others"
            if self.folds
            else f"tested on {self.rows[1]:,} others"
        )
        return f"{method_label(method)}{setting}. Learnt on {self.rows[0]:,} rows and {tested}."

    @property
    def decision(self) -> str:
        """One of 'apply it', 'do not apply it' and 'too few data'."""
        return self.mitigation.decision

    @property
    def verdict(self) -> str:
        """The decision, whether the targeted gap fell, and what the groups paid."""
        return self.mitigation.verdict

    @property
    def thresholds(self) -> pd.DataFrame:
        """Each threshold, how often it is used, and the cost ratio that it implies."""
        learnt, records = self.mitigation, []
        by_horizon = getattr(learnt.map, "rules", ())
        for horizon, rules in zip(self.horizons or [math.nan], by_horizon, strict=False):
            for group, rule in zip(learnt.groups, rules, strict=True):
                for cut, chance in rule:
                    shown = _FIXED_DECISIONS.get(cut) or (cut, (1 - cut) / cut)
                    records.append((horizon, group, shown[0], chance, shown[1]))
        columns = ["horizon", "group", "threshold", "chance", "implied_cost_ratio"]
        return pd.DataFrame(records, columns=columns)

    def apply(self, data: Data) -> pd.DataFrame:
        """Adjusted predictions for new rows; see `Mitigation.apply`."""
        return self.mitigation.apply(data)

    def save(self, folder: Path | str) -> Path:
        """Write the mitigation, the tables and the report. Returns the report's path."""
        from equisurv.reporting.mitigation_report import write_mitigation_report

        with publishing(Path(folder), OUTPUTS) as staging:
            self.mitigation.write(staging / FILE)
            for name, table in (("groups.csv", self.groups), ("overall.csv", self.overall)):
                is_net = self.mitigation.schema.censor_other_causes
                write_csv(staging / name, marked_as_net(table) if is_net else table)
            write_mitigation_report(staging / REPORT, staging / REPORT_FILES, self)
        return Path(folder, REPORT)


def label_of(mitigation: Mitigation, group: str) -> str:
    """A group's name with its attributes'."""
    return (
        "the pool of small groups"
        if group == OTHER_LABEL
        else group_name(" & ".join(mitigation.levels), group)
    )
