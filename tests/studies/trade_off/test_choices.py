"""Made-up frontiers whose best choices are known."""

import pandas as pd
import pytest

from equisurv.metrics.catalogue import TRADED
from equisurv.studies.trade_off.choices import mean_ranks, within_budgets

BUDGET = "f_i:brier=0.005"
# Method, weight, base and Brier score; then F_I on the validation rows, and on the test rows.
POINTS = [
    ("plain", 0.0, "plain", 0.150, 0.30, 0.30),
    ("ensemble", 0.0, "ensemble", 0.140, 0.28, 0.28),
    ("rank_map", 0.1, "ensemble", 0.144, 0.18, 0.19),
    ("rank_map", 0.3, "ensemble", 0.150, 0.05, 0.05),  # fairer, but past the budget
    ("individual", 0.1, "plain", 0.152, 0.25, 0.27),
    ("individual", 0.2, "plain", 0.154, 0.26, 0.10),  # better on the test rows alone
    ("group", 0.1, "plain", 0.151, 0.29, 0.32),  # a gain that the test rows do not bear out
]


def measures(cohorts):
    return pd.DataFrame(
        dict.fromkeys(TRADED, 0.5)
        | {"cohort": cohort, "seed": 0, "method": method, "weight": weight, "base": base}
        | {"rows": rows, "brier": brier, "f_i": f_i}
        for cohort in cohorts
        for method, weight, base, brier, *values in POINTS
        for rows, f_i in zip(("validation", "test"), values, strict=True)
    )


def test_a_budget_chooses_on_validation_rows_and_reports_test_rows():
    chosen = within_budgets(measures(["a"]), [BUDGET, "f_i", "f_g"])
    assert chosen[["method", "weight", "f_i"]].to_numpy().tolist() == [
        ["rank_map", 0.1, 0.19],
        ["rank_map", 0.3, 0.05],
        ["ensemble", 0.0, 0.28],
    ]


def test_methods_are_ranked_by_their_gain_over_their_own_base():
    ranks = mean_ranks(measures("abcdef"), [BUDGET]).set_index("method")
    assert ranks["mean_rank"].to_dict() == {"rank_map": 1, "individual": 2, "plain": 3, "group": 4}
    assert list(ranks["mean_gain"]) == pytest.approx([0.09, 0.03, 0, -0.02])
    # Demšar (2006), Table 5b, gives 2.394 for four methods.
    critical = 2.394 * (4 * 5 / (6 * 6)) ** 0.5
    assert list(ranks["critical_difference"]) == pytest.approx([critical] * 4, abs=1e-3)
    assert list(ranks["differs_from_plain"]) == [True, False, False, False]


def test_the_two_forms_of_support_count_once():
    assert mean_ranks(measures(["support", "support_baseline"]), [BUDGET]).empty
    ranks = mean_ranks(measures(["support", "support_baseline", "flchain"]), [BUDGET])
    assert set(ranks["cohorts"]) == {2}
