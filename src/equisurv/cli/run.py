import gc
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from equisurv.cli import options
from equisurv.cli.options import Texts, column, option
from equisurv.cli.workflow_options import Cores, DryRun, Profile, Quick
from equisurv.core.errors import InputError
from equisurv.core.limits import MIN_GROUP
from equisurv.core.names import DEFAULT_ENCODER
from equisurv.core.notes import in_full

_USAGE, _DATA = "DATA [-- SNAKEMAKE ARGS]", "A table, or a folder of chest X-rays."
_MODELS = "several that suit the data"
_IMAGES = "Images"
_ENCODER = "A timm model on Hugging Face, or a folder with one."
_FINE_TUNE = "Also train the encoder, in the model FineTuned and in the trade-off study."
_EXTERNAL = "A second data set, to see whether gains carry over. Implies --trade-off."
_R_SQUARED = "The anticipated Cox-Snell R-squared, for the minimum sample size."
_CONFIG = "A study's config.yaml; or with DATA, a shipped one: chest_xrays."


def run(
    arguments: Annotated[
        Texts, typer.Argument(metavar=_USAGE, help=_DATA, show_default=False)
    ] = None,
    label: options.Label = None,
    time: options.Time = None,
    time_unit: options.TimeUnit = None,
    event: options.Event = None,
    event_value: options.EventValues = None,
    start: options.Start = None,
    end: options.End = None,
    competing_value: options.CompetingValues = None,
    competing_column: options.CompetingColumn = None,
    censor_other_causes: options.CensorOtherCauses = False,
    entry: options.Entry = None,
    origin: options.Origin = None,
    sample_weight: options.SampleWeight = None,
    censoring: options.Censoring = "risk",
    protected: options.Protected = None,
    hide_protected: Annotated[
        bool, Option("--hide-protected", help="Leave protected attributes out of the inputs.")
    ] = False,
    drop: Annotated[Texts, column("--drop", "Not a covariate. May be repeated.")] = None,
    keep: Annotated[
        Texts, column("--keep", "A covariate, whatever it looks like. May be repeated.")
    ] = None,
    categorical: options.Categorical = None,
    cluster: options.Cluster = None,
    site: Annotated[str | None, column("--site", "Leave each site out in turn.")] = None,
    image: Annotated[
        str | None, column("--image", "Paths of PNG, JPEG or DICOM files.", _IMAGES)
    ] = None,
    images_only: Annotated[
        bool, Option("--images-only", help="Use no other covariate.", rich_help_panel=_IMAGES)
    ] = False,
    encoder: Annotated[str | None, option("NAME", _ENCODER, _IMAGES, DEFAULT_ENCODER)] = None,
    fine_tune: Annotated[
        bool, Option("--fine-tune", help=_FINE_TUNE, rich_help_panel=_IMAGES)
    ] = False,
    horizon: options.Horizons = None,
    threshold: options.Threshold = None,
    model: Annotated[Texts, option("NAME", "May be repeated.", default=_MODELS)] = None,
    censoring_settings: Annotated[
        bool, Option("--censoring-settings", help="Add the paper's six censoring settings.")
    ] = False,
    trade_off: Annotated[bool, Option("--trade-off", help="Compare every mitigation.")] = False,
    budget: Annotated[
        Texts, option("GOAL", "Such as f_i:brier=0.005 or worst_brier. Implies --trade-off.")
    ] = None,
    external: Annotated[Path | None, option("DATA", _EXTERNAL)] = None,
    r_squared: Annotated[
        float | None, option("R2", _R_SQUARED, default="15% of its maximum")
    ] = None,
    check: Annotated[bool, Option("--check", help="Print what was read, and stop.")] = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder for the results.")] = None,
    config: Annotated[Path | None, option("FILE", _CONFIG)] = None,
    quick: Quick = False,
    cores: Cores = None,
    dry_run: DryRun = False,
    profile: Profile = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    missing_value: options.MissingValues = None,
    where: options.Where = None,
    min_group: options.MinGroup = None,
) -> None:
    """Run the study on your own cohort, and save its models."""
    from equisurv.cli.launch import launch
    from equisurv.io.read_options import by_column
    from equisurv.stats.censoring_predictors import check_censoring
    from equisurv.studies.resolving import encoder_name, image_column, read_config, resolve
    from equisurv.studies.user_study.templates import find_config, template_file, with_template

    extra = list(arguments or ())
    file: dict[str, Any] = {
        "label": label,
        "time": time,
        "time_unit": time_unit,
        "start": start,
        "end": end,
        "event": event,
        "event_values": event_value or [],
        "censor_other_causes": censor_other_causes,
        "competing_values": competing_value or [],
        "competing_column": competing_column or [],
        "entry": entry,
        "origin": origin,
        "sample_weight": sample_weight,
        "protected": protected or [],
        "hide_protected": hide_protected,
        "categorical": categorical or [],
        "drop": drop or [],
        "keep": keep or [],
        "cluster": cluster,
        "site": site,
        "image": image,
        "images_only": images_only,
        "sheet": sheet,
        "encoding": encoding,
        "missing_values": by_column(missing_value, "--missing-value"),
        "where": by_column(where, "--where"),
    }
    choices: dict[str, Any] = {
        "models": model or [],
        "horizons": horizon or [],
        "with_settings": censoring_settings,
        "with_trade_off": trade_off,
        "budgets": budget or [],
        "threshold": threshold,
        "r_squared": r_squared,
        "encoder": encoder and encoder_name(encoder, Path.cwd()),
        "fine_tune": fine_tune,
        "external": external and str(external.expanduser().resolve()),
    }
    given = read_config(find_config(config)) if config else {}
    if (template := template_file(given)) is not None:
        choices["template"], config = given, None
    if config:
        if any(file.values()) or any(choices.values()) or min_group or censoring != "risk":
            raise InputError(
                "With --config, the file describes the data and models. Edit it there."
            )
        out = out or config.parent
        if given.get("kind") != "own":
            raise InputError(f"{config} lacks `kind: own`. The paper's is `equisurv reproduce`.")
    else:
        file = {"path": extra and str(Path(extra.pop(0)).expanduser().resolve()), **file}
        file = with_template(file, template) if template and file["path"] else file
        _require_options(extra, file, bool(out or check))
        file["image"] = image_column(Path(file["path"]), file["image"])
        choices["censoring"] = check_censoring(censoring)
        given = _configure(file, choices, min_group or MIN_GROUP, with_tables=check)
    given |= {"quick": True} if quick else {}
    study = resolve(given, config.parent if config else Path.cwd())
    if config and (check or study.r_squared):  # an invalid r_squared must stop it before training
        (cohort,) = study.cohorts.values()
        _read(dict(cohort.file or {}), study.min_group, study.r_squared, with_tables=check)
    if check:
        return
    if not config and not dry_run and out:
        from equisurv.studies.user_study.configure import write_config
        from equisurv.studies.workflow.folder import owned_entries, take

        take(out, owned_entries(study))
        write_config(given, out, owned_entries(study))
    _release_table()
    if not launch(study, out, cores=cores, dry_run=dry_run, profile=profile, extra=extra):
        raise typer.Exit(1)
    if out and not dry_run:
        _show_recommendation(out.expanduser())


def _release_table() -> None:
    """The jobs need its memory."""
    import pyarrow

    gc.collect()
    pyarrow.default_memory_pool().release_unused()


def _show_recommendation(study: Path) -> None:
    from equisurv.io.recommendation_file import read_recommendation

    if found := read_recommendation(study):
        print(f"Recommended model: {found['model']}.", *found["reasons"])


def _require_options(arguments: list[str], file: dict[str, Any], has_out: bool) -> None:
    if arguments and not arguments[0].startswith("-"):
        raise InputError(f"Unexpected '{arguments[0]}'. Repeat an option for each of its values.")
    if file["time"] and (file["start"] or file["end"]):
        raise InputError("Give either --time, or --start and --end.")
    has_time, has_label = file["time"] or (file["start"] and file["end"]), file["label"]
    if has_label and (file["time"] or file["start"] or file["end"] or file["event"]):
        raise InputError("Give either --label, or a time and --event.")
    needed = {
        "DATA": file["path"],
        "--time (or --start and --end)": has_time or has_label,
        "--event (or --label alone)": file["event"] or has_label,
        "--protected": file["protected"],
        "--out": has_out,
    }
    if missing := [name for name, value in needed.items() if not value]:
        raise InputError(f"Give {', '.join(missing)}. See `equisurv run --help`.")


def _configure(
    file: dict[str, Any], choices: dict[str, Any], min_group: int, *, with_tables: bool
) -> dict[str, Any]:
    from equisurv.studies.user_study.configure import study_config
    from equisurv.studies.user_study.external import read_external

    if choices["r_squared"] is None:
        choices["r_squared"] = choices.get("template", {}).get("r_squared")
    cohort = _read(file, min_group, choices["r_squared"], with_tables=with_tables)
    if choices["external"]:
        rows = len(read_external(cohort, Path(choices["external"]), file))
        print(f"The second data set has {rows:,} rows.")
    config = study_config(cohort, file, **choices)
    (entry,) = config["cohorts"].values()
    if "horizons" in entry:
        print("Horizons: " + ", ".join(f"{horizon:g}" for horizon in entry["horizons"]))
    return config


def _read(
    file: dict[str, Any], min_group: int, r_squared: float | None, *, with_tables: bool
) -> Any:
    from equisurv.io.image_column import check_image_libraries
    from equisurv.reporting import overview
    from equisurv.reporting.sample_size_statement import describe_sample_size
    from equisurv.studies.user_study.study_cohort import read_study_cohort

    if file.get("image"):
        check_image_libraries()
    cohort = read_study_cohort(**file, min_group=min_group)
    notes = (f"- {in_full(note)}" for note in [*cohort.about.risk_notes, *cohort.about.notes])
    print(overview.headline(cohort), *notes, describe_sample_size(cohort, r_squared), sep="\n")
    if with_tables:
        for table in (overview.covariate_table, overview.group_table, overview.missing_table):
            if len(frame := table(cohort)):
                print(f"\n{frame.to_string(index=False)}\n", end="")
        print()
    return cohort
