"""Move a model to another population, and mend it there."""

from pathlib import Path

from equisurv.datasets.moves import MOVES, load_move
from equisurv.io.files import write_json
from equisurv.studies.trade_off.moved_models import mend_moved_model


def main(*, table: Path | None, changes: Path, name: str, seeds: list[int]) -> None:
    """`table` is SUPPORT's. A move that needs R has no changes without it."""
    cohort = load_move(name, table.read_bytes() if table else None)
    found = list(mend_moved_model(cohort, MOVES[name][0], seeds)) if cohort else []
    write_json(changes, {"cohort": name, "changes": found})
