"""`equisurv audit`."""

from typing import Annotated

from equisurv.cli import options
from equisurv.cli.audit_output import check_output, save_and_show
from equisurv.cli.options import Texts, column
from equisurv.core.limits import MIN_GROUP

_SOURCES = "Sources of disparity"
_SCORE = "Points or a linear predictor, higher for more risk. May be repeated."


def audit(
    data: options.Data,
    out: options.Out,
    protected: options.Protected = None,
    risk: options.Risk = None,
    survival: options.Survival = None,
    score: Annotated[Texts, column("--score", _SCORE)] = None,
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
    origin: options.Origin = None,
    sample_weight: options.SampleWeight = None,
    censoring: options.Censoring = "risk",
    drop: options.Unused = None,
    horizon: options.Horizons = None,
    categorical: options.Categorical = None,
    cluster: options.Cluster = None,
    covariate: options.Covariates = None,
    max_gap: options.MaxGap = None,
    threshold: options.Threshold = None,
    cost_ratio: options.CostRatio = None,
    draws: options.Draws = 1000,
    seed: options.DrawSeed = 0,
    verified: Annotated[
        str | None, column("--verified", "Verified outcomes, empty if unchecked.", _SOURCES)
    ] = None,
    site: options.Site = None,
    treatment: options.Treatment = None,
    mediator: options.Mediators = None,
    feature: Annotated[
        Texts, column("--feature", "Inputs or embeddings to probe, such as 'emb_*'.", _SOURCES)
    ] = None,
    figures: options.Figures = False,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    missing_value: options.MissingValues = None,
    where: options.Where = None,
    min_group: options.MinGroup = None,
) -> None:
    """Say whom a model fails, and how sure that is, from a file of its predictions."""
    from equisurv.auditing import auditor

    check_output(out, max_gap or [])
    result = auditor.audit(
        data,
        protected=protected or (),
        risk=risk or (),
        survival=survival or (),
        score=score or (),
        label=label,
        time=time,
        time_unit=time_unit,
        start=start,
        end=end,
        event=event,
        horizons=horizon or (),
        event_values=event_value or (),
        censor_other_causes=censor_other_causes,
        competing_values=competing_value or (),
        competing_column=competing_column or (),
        entry=entry,
        origin=origin,
        sample_weight=sample_weight,
        drop=drop or (),
        threshold=threshold,
        cost_ratio=cost_ratio,
        cluster=cluster,
        draws=draws,
        seed=seed,
        censoring=censoring,
        covariates=covariate or (),
        features=feature or (),
        verified=verified,
        site=site,
        treatment=treatment,
        mediators=mediator or (),
        categorical=categorical or (),
        sheet=sheet,
        encoding=encoding,
        missing_values=missing_value,
        where=where,
        min_group=min_group or MIN_GROUP,
    )
    save_and_show(result, out, max_gap or [], with_figures=figures)
