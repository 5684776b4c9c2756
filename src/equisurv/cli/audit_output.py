"""What `audit` and `validate` write and print."""

from pathlib import Path
from typing import TYPE_CHECKING

import typer

from equisurv.core.notes import in_full

if TYPE_CHECKING:
    from equisurv.auditing.audit_result import Audit

SHOWN_FINDINGS = 10


def check_output(out: Path, limits: list[str]) -> None:
    """Refuse now what would be refused after the work."""
    from equisurv.auditing.audit_result import FILES, OUTPUTS, REPORT, REPORT_FILES, parse_limit
    from equisurv.io.files import check_no_other_results, check_not_foreign

    for limit in limits:
        parse_limit(limit)
    check_no_other_results(out, OUTPUTS)
    check_not_foreign(out, [REPORT, REPORT_FILES, FILES["estimates"], FILES["gaps"]])


def save_and_show(result: Audit, out: Path, limits: list[str], *, with_figures: bool) -> None:
    report = result.save(out, with_figures)
    for note in result.about.notes:
        typer.echo(f"Note: {in_full(note)}")
    typer.echo(f"Audited {result.about.rows:,} rows. {result.headline}")
    hidden = result.flags[SHOWN_FINDINGS:]
    for finding in result.findings:
        if finding not in hidden:
            typer.echo(f"- {finding.kind.capitalize()}: {finding}")
    typer.echo(f"\n{' '.join(result.verdict)}")
    typer.echo(f"Report{f', with {len(hidden):,} more flags' if hidden else ''}: {report}")
    breaches = result.breaches(limits)
    for breach in breaches:
        typer.echo(breach, err=True)
    if breaches:
        raise typer.Exit(1)
