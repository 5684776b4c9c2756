from pathlib import Path
from typing import Annotated

import typer

from equisurv.cli.options import option
from equisurv.cli.workflow_options import Config, Cores, DryRun, Extra, Profile, Quick
from equisurv.core.errors import InputError


def reproduce(
    extra: Extra = None,
    quick: Quick = False,
    config: Config = None,
    out: Annotated[
        Path | None, option("DIR", "The folder for results.", default="under results/")
    ] = None,
    cores: Cores = None,
    dry_run: DryRun = False,
    profile: Profile = None,
) -> None:
    """Make every table and figure of the KDD 2022 paper."""
    from equisurv.cli.launch import launch
    from equisurv.studies.resolving import read_config, resolve

    given = (read_config(config) if config else {}) | ({"quick": True} if quick else {})
    if given.get("kind") == "own":
        raise InputError(f"{config} is a study of your own. Use `equisurv run --config`.")
    study = resolve(given, relative_to=config.parent if config else Path.cwd())
    if not launch(study, out, cores=cores, dry_run=dry_run, profile=profile, extra=extra or ()):
        raise typer.Exit(1)
