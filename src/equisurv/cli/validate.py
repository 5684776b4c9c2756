"""`equisurv validate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from equisurv.cli import options
from equisurv.cli.audit_output import check_output, save_and_show
from equisurv.cli.options import option
from equisurv.cli.predict import AcceptedColumns

_DEVELOPMENT = "The table that a lone model was fitted to, for its performance there."


def validate(
    model: Annotated[Path, Argument(metavar="STUDY_OR_MODEL", help="A study or a saved model.")],
    data: options.Data,
    out: options.Out,
    development: Annotated[Path | None, option("FILE", _DEVELOPMENT)] = None,
    protected: options.Protected = None,
    horizon: options.Horizons = None,
    label: options.Label = None,
    time: options.Time = None,
    time_unit: options.TimeUnit = None,
    start: options.Start = None,
    end: options.End = None,
    event: options.Event = None,
    event_value: options.EventValues = None,
    competing_value: options.CompetingValues = None,
    competing_column: options.CompetingColumn = None,
    censor_other_causes: options.CensorOtherCauses = False,
    entry: options.Entry = None,
    sample_weight: options.SampleWeight = None,
    censoring: options.Censoring = "risk",
    drop: options.Unused = None,
    categorical: options.Categorical = None,
    accept_column: AcceptedColumns = None,
    cluster: options.Cluster = None,
    site: options.Site = None,
    treatment: options.Treatment = None,
    mediator: options.Mediators = None,
    max_gap: options.MaxGap = None,
    threshold: options.Threshold = None,
    cost_ratio: options.CostRatio = None,
    draws: options.Draws = 1000,
    seed: options.DrawSeed = 0,
    figures: options.Figures = False,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    missing_value: options.MissingValues = None,
    where: options.Where = None,
    min_group: options.MinGroup = None,
) -> None:
    """Validate a study's models on a new cohort. Options override what the models know."""
    from equisurv.studies.validation import validator

    check_output(out, max_gap or [])
    result = validator.validate(
        model,
        data,
        development=development,
        protected=protected or None,
        horizons=horizon or (),
        label=label,
        time=time,
        time_unit=time_unit,
        start=start,
        end=end,
        event=event,
        event_values=event_value,
        competing_values=competing_value,
        competing_column=competing_column,
        censor_other_causes=censor_other_causes,
        entry=entry,
        sample_weight=sample_weight,
        censoring=censoring,
        drop=drop or (),
        categorical=categorical or (),
        cluster=cluster,
        site=site,
        treatment=treatment,
        mediators=mediator or (),
        threshold=threshold,
        cost_ratio=cost_ratio,
        accept_columns=accept_column or (),
        draws=draws,
        seed=seed,
        sheet=sheet,
        encoding=encoding,
        missing_values=missing_value,
        where=where,
        min_group=min_group,
    )
    save_and_show(result, out, max_gap or [], with_figures=figures)
