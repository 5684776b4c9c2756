"""Write the trade-off study's tables, and their text for the report."""

from pathlib import Path
from typing import Any

import pandas as pd

from equisurv.io.csv_output import marked_as_net, write_csv
from equisurv.io.files import read_json, write_json
from equisurv.reporting import trade_off_tables
from equisurv.reporting.classifier_tables import classifier_tables
from equisurv.studies.trade_off import choices
from equisurv.studies.trade_off.choices import KEYS


def main(
    *,
    real: list[Path],
    stressed: list[Path],
    moved: list[Path],
    bias: Path | None,
    summary: Path,
    frontier: Path,
    groups: Path,
    budgets: Path,
    ranks: Path | None,
    stress_tests: Path | None,
    moves: Path | None,
    against_paper: Path | None,
    classifiers: Path | None,
    goals: list[str],
) -> None:
    traced = [read_json(path) for path in real]
    measures, changes = gather(traced, "measures"), gather(traced, "changes")
    stress = gather([read_json(path) for path in stressed], "measures").dropna(axis=1, how="all")
    if (measures["rows"] == "shifted").any():  # a second data set
        stress = measures[measures["base"].notna()].dropna(axis=1, how="all")
    of_classifiers = gather(traced, "classifiers") if classifiers else pd.DataFrame()
    tested = (
        measures[measures["rows"] == "test"]
        .drop(columns=["base", "rows"])
        .dropna(axis=1, how="all")
    )
    tested = tested.reindex(
        columns=pd.Index([*KEYS, *choices.traded(measures)]).union(tested.columns, sort=False)
    )
    chosen, mean_ranks = (
        choices.within_budgets(measures, goals),
        choices.mean_ranks(measures, goals),
    )
    compared = choices.against_paper(tested)
    mended = [read_json(path) for path in moved]
    tables = [
        (moves, gather(mended, "changes")),
        (frontier, tested),
        (groups, changes),
        (budgets, chosen),
        (ranks, mean_ranks),
        (stress_tests, stress),
        (against_paper, compared),
        (classifiers, of_classifiers),
    ]
    is_net_risk = all(each["is_net_risk"] for each in traced)
    for path, table in tables:
        if path:
            write_csv(path, marked_as_net(table) if is_net_risk else table, float_format="%.8g")
    text = {
        "budgets": trade_off_tables.budget_table(chosen, tested),
        "bases": trade_off_tables.base_table(tested),
        "changes": trade_off_tables.change_tables(changes),
        "paper": trade_off_tables.paper_table(compared),
        "ranks": trade_off_tables.rank_sentences(mean_ranks),
        "stress": trade_off_tables.stress_tables(stress)
        if len(stress) and not classifiers
        else None,
        "classifiers": classifier_tables(of_classifiers) if classifiers else None,
        "moves": trade_off_tables.move_table(mended) if moved else None,
        "bias": trade_off_tables.bias_table(pd.read_csv(bias)) if bias else None,
    }
    write_json(summary, text)


def gather(traced: list[dict[str, Any]], kind: str) -> pd.DataFrame:
    return pd.DataFrame(
        [{"cohort": each["cohort"]} | record for each in traced for record in each[kind]]
    )
