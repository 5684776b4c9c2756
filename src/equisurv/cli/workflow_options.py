"""Options of the commands that run the workflow."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Quick = Annotated[bool, Option("--quick", help="A trial: one seed and a few epochs.")]
Config = Annotated[
    Path | None,
    Option(help="A YAML file of settings.", exists=True, dir_okay=False, metavar="FILE"),
]
Cores = Annotated[int | None, Option(help="Jobs at a time.", min=1, show_default="all cores")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would run, and why.")]
Profile = Annotated[str | None, Option(help="'slurm', or the folder of a Snakemake profile.")]
Extra = Annotated[
    list[str] | None,
    Argument(metavar="[-- SNAKEMAKE ARGS]", help="Passed on to Snakemake.", show_default=False),
]
