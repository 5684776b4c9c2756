from pathlib import Path
from typing import Annotated

from typer import Option

from equisurv.cli import options
from equisurv.cli.options import option
from equisurv.core.limits import MIN_GROUP
from equisurv.core.notes import in_full

_METHODS = (
    "recalibration, multicalibration, equal_opportunity, equal_odds, sensitivity, rank_map, "
    "shrinkage or group_shift."
)
_HIDE = "Multicalibration then needs no protected attribute of a new patient."


def mitigate(
    data: options.Data,
    method: Annotated[str, option("NAME", _METHODS)],
    out: options.Out,
    protected: options.Protected = None,
    risk: options.Risk = None,
    survival: options.Survival = None,
    score: Annotated[str | None, options.column("--score", "Points, to be made a risk.")] = None,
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
    cluster: options.Cluster = None,
    categorical: options.Categorical = None,
    covariate: options.Covariates = None,
    weight: Annotated[float | None, Option(help="How far the method goes, from 0 to 1.")] = None,
    budget: Annotated[
        str | None, option("GOAL", "Chooses the weight, as in f_i:brier=0.005.")
    ] = None,
    hide_protected: Annotated[bool, Option("--hide-protected", help=_HIDE)] = False,
    threshold: options.Threshold = None,
    cost_ratio: options.CostRatio = None,
    tolerance: Annotated[
        float | None, option("GAP", "The gap in rates that may remain.", default="0.05")
    ] = None,
    sensitivity: Annotated[
        float | None, option("S", "The sensitivity that every group must reach.")
    ] = None,
    test: Annotated[Path | None, option("FILE", "Test rows.", default="cross-fitting")] = None,
    seed: Annotated[int, Option(min=0, help="Decides the folds.")] = 0,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    missing_value: options.MissingValues = None,
    where: options.Where = None,
    min_group: options.MinGroup = None,
) -> None:
    """Adjust any model's predictions, and say whether that should be applied."""
    from equisurv.mitigation import learning

    result = learning.mitigate(
        data,
        method=method.lower().replace("-", "_"),
        protected=protected or (),
        risk=risk or (),
        survival=survival or (),
        score=score,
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
        censoring=censoring,
        cluster=cluster,
        categorical=categorical or (),
        covariates=covariate or (),
        weight=weight,
        budget=budget,
        cost_ratio=cost_ratio,
        hide_protected=hide_protected,
        threshold=threshold,
        tolerance=tolerance,
        sensitivity=sensitivity,
        test=test,
        seed=seed,
        sheet=sheet,
        encoding=encoding,
        missing_values=missing_value,
        where=where,
        min_group=min_group or MIN_GROUP,
    )
    report = result.save(out)
    print(*(f"- {in_full(note)}" for note in result.notes), result, sep="\n")
    is_offered = result.decision == "apply it"
    print(f"See {report}{', and apply it with `equisurv predict`' if is_offered else ''}.")
