"""Made-up results in which each claim is known to hold, or to fail."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from equisurv.core.names import PAPER_MODELS, PROPOSED_MODELS
from equisurv.datasets.published import published
from equisurv.studies.paper.claims import check_claims
from equisurv.studies.paper.comparison import compare

MEANINGS = {
    "similar_measure": 0.02,
    "similar_curve": 0.05,
    "similar_share": 0.25,
    "generally": 0.5,
    "almost_every": 0.9,
}
KEYS = ["cohort", "setting", "group", "model", "metric", "seed"]
COX = ("CPH", "DCPH", "FCPH", "FDCPH")


def value(model, metric, seed):
    """The proposed models are the fairest, and pseudo values beat Cox by a little."""
    if metric.startswith("f_"):
        return 0.1 if model in PROPOSED_MODELS else 0.3 if model in COX else 0.2
    lead = 0 if model in COX else 0.01
    return (0.2 - lead if metric == "brier" else 0.7 + lead) + (0.1 if seed else -0.1)


def as_claimed():
    places = [("original", group) for group in ("all", "sex=f", "sex=m")]
    places += [("induced_majority", "all"), ("uncensored", "all")]
    names = ["cindex", "auc", "brier", "f_i", "f_ci"]
    metrics = [
        (cohort, *place, model, metric, seed, value(model, metric, seed))
        for cohort, place, model, metric, seed in product(
            ["flchain", "support"], places, PAPER_MODELS, names, [0, 1]
        )
    ]
    lifted = {"uncensored": 0.01, "induced_majority": 0.2, "induced_minority": -0.2}
    curves = [
        ("flchain", setting, is_fair, time, side, 0.5 + sign * gap / (2 + 2 * is_fair))
        for (setting, gap), is_fair, time in product(lifted.items(), [False, True], [1, 2])
        for side, sign in (("majority", 1), ("minority", -1))
    ]
    shapes = [
        (cohort, penalty, name, model, is_fair, 100.0, at * size, -size, size)
        for cohort, penalty, name in [
            ("support", "group", "race"),
            ("flchain", "individual", "age"),
        ]
        for model, is_fair, size in [("PseudoNAM", False, 1.0), ("FIPNAM", True, 0.5)]
        for at in (1, -1)
    ]
    about = ["cohort", "panel_penalty", "covariate", "model", "is_fair", "horizon"]
    return {
        "metrics": pd.DataFrame(metrics, columns=[*KEYS, "value"]),
        "curves": pd.DataFrame(
            curves, columns=["cohort", "setting", "is_fair", "time", "side", "survival"]
        ),
        "shapes": pd.DataFrame(shapes, columns=[*about, "contribution", "lower", "upper"]),
    }


def judged(tables):
    return check_claims(**tables, meanings=MEANINGS, is_trial=False).set_index("claim")


def test_results_that_are_as_the_paper_says_meet_all_sixteen_claims():
    claims = judged(as_claimed())
    assert list(claims["verdict"]) == ["holds"] * 16
    # Four models, two cohorts and two measures. Without censoring, F_CI does not count.
    assert claims["cases"].filter(like="on every measure").item() == 16
    assert claims["cases"].filter(like="almost always fairer").item() == 16 + 8


MAIN = "setting == 'original' and group == 'all' and "
CENSORED = "setting == 'induced_majority' and "
# Each change to a table, and the claims that it must overturn: those and no others.
CHANGES = [
    ("metrics", MAIN + "model == 'FIDP' and metric == 'f_i'", 0.2, ["on every measure"]),
    ("metrics", MAIN + "model == 'FIDP' and metric == 'auc'", 0.68, ["C-index and AUC"]),
    ("metrics", MAIN + "model == 'FIDP' and metric == 'brier'", 0.22, ["only slightly worse"]),
    ("metrics", MAIN + "model == 'FCPH' and metric == 'f_i'", 0.25, ["like the plain ones"]),
    (
        "metrics",
        MAIN + "model in @COX and metric in ('auc', 'cindex')",
        0.72,
        ["generally more accurate"],
    ),
    (
        "metrics",
        MAIN + "model in @COX and metric in ('f_i', 'f_ci')",
        0.05,
        ["on every measure", "generally fairer"],
    ),
    ("metrics", CENSORED + "model == 'FCPH' and metric == 'brier'", 0.1, ["always more accurate"]),
    ("metrics", CENSORED + "model == 'FCPH' and metric == 'f_i'", 0.05, ["always fairer"]),
    ("metrics", CENSORED + "model == 'FIDP' and metric == 'f_i'", 0.5, []),  # 22 of 24 is enough
    ("metrics", "setting == 'uncensored' and metric == 'f_ci'", 0.0, []),
    ("metrics", "group == 'sex=f' and model == 'CPH' and metric == 'f_i'", 0.05, ["within every"]),
    ("metrics", "group == 'sex=f' and model == 'FIDP' and metric == 'f_i'", 0.07, ["in another"]),
    ("curves", "setting == 'uncensored' and time == 2 and side == 'majority'", 0.6, ["curves are"]),
    (
        "curves",
        "setting == 'induced_minority' and not is_fair and side == 'majority'",
        0.9,
        ["Induced censoring lifts"],
    ),
    ("curves", CENSORED + "is_fair and side == 'majority'", 0.9, ["narrows that gap"]),
    ("shapes", "covariate == 'race' and is_fair and contribution > 0", 3.0, ["closer together"]),
    ("shapes", "covariate == 'age' and is_fair and contribution < 0", 3.0, ["falls with age"]),
]


@pytest.mark.parametrize(("table", "rows", "new", "overturned"), CHANGES)
def test_a_change_overturns_the_claims_that_rest_on_it(table, rows, new, overturned):
    tables = as_claimed()
    column = {"metrics": "value", "curves": "survival", "shapes": "contribution"}[table]
    tables[table].loc[tables[table].query(rows).index, column] = new
    failed = judged(tables).query("verdict != 'holds'").index
    assert len(failed) == len(overturned)
    assert all(words in claim for words, claim in zip(overturned, failed, strict=True))


def test_wider_bands_overturn_their_claim_and_the_failure_is_named():
    tables = as_claimed()
    tables["shapes"].loc[tables["shapes"]["is_fair"], "upper"] = 2.0
    failed = judged(tables).query("verdict != 'holds'")
    assert failed["worst_failures"].filter(like="narrower").item() == "flchain age 100.0"
    assert len(failed) == 1


def test_other_cohorts_do_not_count_and_what_was_not_run_has_no_verdict():
    metrics = as_claimed()["metrics"].query("setting == 'original'")
    contrary = metrics.assign(cohort="seer_simulated", value=1 - metrics["value"])
    claims = judged({"metrics": pd.concat([metrics, contrary]), "curves": None, "shapes": None})
    assert claims["verdict"].value_counts().to_dict() == {"holds": 8, "not run": 2}


def test_the_comparison_measures_differences_against_the_spread_of_splits():
    rows = published().query("cohort == 'flchain' and table == 1 and metric == 'cindex'").head(3)
    offsets = [[0.0, 0.02], [0.03, 0.05], [0.04]]  # the first two have an SD of 0.01414
    metrics = pd.DataFrame(
        row | {"group": group, "value": row["published"] + offset + (group != "all")}
        for row, own in zip(rows.to_dict("records"), offsets, strict=True)
        for offset, group in product(own, ["all", "sex=f"])
    )
    compared = compare(metrics, is_trial=False)
    ours, others = compared.loc[rows.index], compared.drop(rows.index)
    np.testing.assert_allclose(ours["difference"], [0.01, 0.04, 0.04])
    np.testing.assert_allclose(ours["sd"], [0.02**0.5 / 10] * 2 + [np.nan])
    assert list(ours["within_2_sd"]) == ["yes", "no", ""]
    assert list(ours["seeds"]) == [2, 2, 1]
    assert set(others["note"]) == {"not in this run", "needs a SEER*Stat export"}
    assert others["reproduced"].isna().all()
