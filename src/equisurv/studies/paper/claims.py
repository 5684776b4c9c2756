"""The claims of the paper's section 5, each turned into cases that hold or fail.

Only the paper's own cohorts count. Cases compare means over seeds; none is a test of significance.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from equisurv.core.errors import listing
from equisurv.core.names import BASELINE_MODELS, PAPER_COHORTS, PAPER_MODELS, PROPOSED_MODELS
from equisurv.metrics.catalogue import describe
from equisurv.reporting.labels import trial_note

_PSEUDO = ("DNNSurv", "PseudoNAM", *PROPOSED_MODELS)
_COX = ("CPH", "DCPH", "FCPH", "FDCPH")
_FAIR_COX = ("FCPH", "FDCPH")


class Claim(NamedTuple):
    source: str
    claim: str
    case: str
    # A margin for each case: above zero where the case holds, and NaN where it was not run.
    margins: pd.Series
    needed: float = 1.0


def check_claims(
    metrics: pd.DataFrame,
    curves: pd.DataFrame | None,
    shapes: pd.DataFrame | None,
    meanings: Mapping[str, float],
    is_trial: bool,
) -> pd.DataFrame:
    def real(frame: pd.DataFrame) -> pd.DataFrame:
        return frame[frame["cohort"].isin(PAPER_COHORTS)]

    claims = list(_about_measures(real(metrics), meanings))
    if curves is not None and len(real(curves)):
        claims += _about_curves(real(curves), meanings)
    if shapes is not None and len(real(shapes)):
        claims += _about_shapes(real(shapes))
    return pd.DataFrame([_judge(claim) | {"note": trial_note(is_trial)} for claim in claims])


def _judge(claim: Claim) -> dict[str, Any]:
    margins = claim.margins.dropna().sort_values(kind="stable")
    held, cases = int((margins > 0).sum()), len(margins)
    holds = held == cases or held > claim.needed * cases
    return {
        "source": claim.source,
        "claim": claim.claim,
        "verdict": ("holds" if holds else "does not hold") if cases else "not run",
        "cases_held": held,
        "cases": cases,
        "needed": "all" if claim.needed == 1 else f"over {claim.needed:.0%}",
        "case": claim.case,
        "worst_failures": listing(
            (" ".join(map(str, np.ravel(key))) for key in margins.index[margins <= 0]), 3
        ),
    }


def _about_measures(metrics: pd.DataFrame, meanings: Mapping[str, float]) -> Iterator[Claim]:
    means = metrics.groupby(["setting", "group", "cohort", "metric", "model"])["value"].mean()
    means = means.unstack("model").reindex(columns=PAPER_MODELS)
    setting, group, _, metric = (means.index.get_level_values(level) for level in range(4))
    # Signs are flipped so that lower is better throughout.
    cost = means.mul([describe(name).badness(1) for name in metric], axis=0)
    is_fairness, similar = metric.str.startswith("f_"), meanings["similar_measure"]
    is_main = (setting == "original") & (group == "all")

    def select(rows: Any, *dropped: str) -> pd.DataFrame:
        return cost[rows].droplevel(list(dropped or ("setting", "group")))

    def lead(rows: pd.DataFrame, rivals: tuple[str, ...], summary: str) -> pd.Series:
        theirs = rows[list(rivals)].agg(summary, axis=1)
        return rows[list(PROPOSED_MODELS)].rsub(theirs, axis=0).stack()

    yield Claim(
        "Tables 1, 2",
        "The four proposed models are fairer than all others on every measure.",
        "A proposed model, cohort and measure: below the lowest of the six other models.",
        lead(select(is_main & is_fairness), BASELINE_MODELS, "min"),
    )
    for names, words in [
        (["cindex", "auc"], "C-index and AUC are similar"),
        (["brier"], "Brier score is only slightly worse"),
    ]:
        yield Claim(
            "Table 1",
            f"The proposed models' {words}.",
            f"A proposed model, cohort and measure: at most {similar} worse than the others' mean.",
            lead(select(is_main & metric.isin(names)), BASELINE_MODELS, "mean") + similar,
        )
    main = select(is_main)
    gaps = pd.DataFrame({name: (main[name] - main[name[1:]]).abs() for name in _FAIR_COX})
    yield Claim(
        "Tables 1, 2",
        "The fair Cox models perform like the plain ones.",
        f"FCPH against CPH, or FDCPH against DCPH, on a cohort and measure: within {similar}.",
        similar - gaps.stack(),
    )
    for rows, quality in [(~is_fairness, "more accurate"), (is_fairness, "fairer")]:
        chosen = select(is_main & rows)
        yield Claim(
            "Tables 1, 2",
            f"Pseudo-value models are generally {quality} than Cox models.",
            "A pseudo-value model, cohort and measure: better than the four Cox models' mean.",
            chosen[list(_PSEUDO)].rsub(chosen[list(_COX)].mean(axis=1), axis=0).stack(),
            meanings["generally"],
        )
        # Without censoring, F_CI and F_CG are zero for every model.
        is_informative = ~((setting == "uncensored") & metric.isin(["f_ci", "f_cg"]))
        chosen = select((setting != "original") & (group == "all") & is_informative & rows, "group")
        yield Claim(
            "Tables 3, 4",
            f"Under the censoring settings, the proposed models are almost always {quality} than "
            "FCPH and FDCPH.",
            "A proposed model, cohort, setting and measure: better than both.",
            lead(chosen, _FAIR_COX, "min"),
            meanings["almost_every"],
        )
    in_groups = (setting == "original") & group.str.match("sex=|race=")
    by_group = select(in_groups & metric.isin(["f_i", "f_ci"]), "setting")
    yield Claim(
        "Figure 3",
        "The proposed models are fairer than all others within every protected group.",
        "A proposed model, cohort, group and F_I or F_CI: below the lowest of the other models.",
        lead(by_group, BASELINE_MODELS, "min"),
    )
    across = by_group[list(PROPOSED_MODELS)].groupby(level=["cohort", "metric"])
    yield Claim(
        "Figure 3",
        "The proposed models are about as fair in one group as in another.",
        f"A proposed model, cohort and F_I or F_CI: groups within {meanings['similar_share']:.0%}.",
        (meanings["similar_share"] - 1 + across.min() / across.max()).stack(),
    )


def _about_curves(curves: pd.DataFrame, meanings: Mapping[str, float]) -> Iterator[Claim]:
    keys = ["is_fair", "cohort", "setting", "time", "side"]
    sides = curves.set_index(keys)["survival"].unstack("side")
    gap = sides["majority"] - sides["minority"]
    uncensored = gap.xs("uncensored", level="setting").abs()
    uncensored = uncensored.groupby(level=["cohort", "is_fair"]).max()
    yield Claim(
        "Figure 1",
        "Without censoring, the groups' curves are similar.",
        f"A cohort and model: never more than {meanings['similar_curve']} apart.",
        meanings["similar_curve"] - uncensored.rename({True: "fair", False: "plain"}),
    )
    mean_gap = gap.groupby(level=keys[:3]).mean().drop("uncensored", level="setting")
    plain, fair = mean_gap.xs(False), mean_gap.xs(True)
    yield Claim(
        "Figure 1",
        "Induced censoring lifts the censored group's curve when there is no fairness penalty.",
        "A cohort and setting: that group's curve is the higher on average.",
        plain * np.where(plain.index.get_level_values("setting") == "induced_majority", 1, -1),
    )
    yield Claim(
        "Figure 1",
        "The fair model narrows that gap.",
        "A cohort and setting: a smaller mean gap than the plain model's.",
        plain.abs() - fair.abs(),
    )


def _about_shapes(shapes: pd.DataFrame) -> Iterator[Claim]:
    shapes = shapes.assign(band=shapes["upper"] - shapes["lower"]).round({"horizon": 0})
    keys = ["cohort", "covariate", "horizon"]

    def reduction(rows: pd.DataFrame, column: str, summary: Any) -> pd.Series:
        by_side = [rows[rows["is_fair"] == is_fair] for is_fair in (False, True)]
        plain, fair = (own.groupby(keys)[column].agg(summary) for own in by_side)
        return plain - fair

    yield Claim(
        "Figure 2",
        "Under the group penalty, protected groups' contributions move closer together.",
        "A covariate and horizon: a smaller range over its levels than without the penalty.",
        reduction(shapes[shapes["panel_penalty"] == "group"], "contribution", np.ptp),
    )
    ages = shapes[shapes["covariate"] == "age"]
    ends = ages.groupby(["cohort", "model", "horizon"])["contribution"]
    yield Claim(
        "Figure 2",
        "Survival falls with age.",
        "A model and horizon: a lower contribution at the oldest age than at the youngest.",
        ends.first() - ends.last(),
    )
    yield Claim(
        "Figure 2",
        "Under the individual penalty, the ensemble's bands are narrower.",
        "A covariate and horizon: a smaller mean width than without the penalty.",
        reduction(shapes[shapes["panel_penalty"] == "individual"], "band", "mean"),
    )
