"""The models to validate, and what is known of their development."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from equisurv.core.arrays import as_times
from equisurv.core.errors import InputError, listing
from equisurv.core.schema import Role, Schema
from equisurv.io.columns import is_plain_event
from equisurv.io.recommendation_file import read_recommendation
from equisurv.io.sheet import Sheet
from equisurv.io.spelling import fold
from equisurv.models.fitted_model import FittedModel
from equisurv.models.horizon_times import find_unusable_times
from equisurv.models.saving import open_model


@dataclass(frozen=True)
class DevelopedModels:
    """The first is the one to use. `performance` holds rows of their study's audit, from `how`."""

    models: dict[str, FittedModel]
    performance: pd.DataFrame | None = None
    how: str = ""

    @classmethod
    def open(cls, given: Any) -> Self:
        """From a study's folder, a saved model's, or a fitted estimator."""
        if not isinstance(given, str | PathLike):
            if not isinstance(getattr(given, "model_", None), FittedModel):
                raise InputError(
                    "validate takes a study, a saved model, or a fitted estimator of equisurv. For "
                    "any other fitted model, use audit(data, risk=model, ...)."
                )
            return cls({type(given).__name__: given.model_})
        folder = Path(given).expanduser().resolve()
        if study := read_recommendation(folder):
            names = dict.fromkeys([study["model"], *(each["model"] for each in study["evidence"])])
            models = {name: open_model(folder / "models" / name) for name in names}
        else:
            models = {folder.name: open_model(Path(given).expanduser())}
            study = (
                read_recommendation(folder.parents[1]) if folder.parent.name == "models" else None
            )
        held_out = (study or {}).get("held_out")
        if not held_out or held_out["data"] != next(iter(models.values())).schema.sha256:
            return cls(models)
        performance = pd.DataFrame(held_out["estimates"])
        return cls(models, performance[performance["model"].isin(models)], held_out["how"])

    def select_for_times(self, horizons: list[Any]) -> tuple[Self, list[str]]:
        """Omit each model but the first that is fitted only at other `horizons`, and say so."""
        times = as_times(horizons, "horizons") if horizons else np.zeros(0)
        omitted = [
            name
            for name, model in list(self.models.items())[1:]
            if model.predictor.is_horizon_only
            and len(find_unusable_times(times, model.predictor.horizons))
        ]
        if not omitted:
            return self, []
        models = {name: model for name, model in self.models.items() if name not in omitted}
        performance = self.performance
        if performance is not None:
            performance = performance[performance["model"].isin(models)]
        message = (
            f"These models predict only at the study's horizons, and were not validated: "
            f"{listing(omitted, 20)}. To include them, run the study with this --horizon."
        )
        return replace(self, models=models, performance=performance), [message]

    @property
    def first(self) -> FittedModel:
        return next(iter(self.models.values()))

    @property
    def schema(self) -> Schema:
        return self.first.schema

    @property
    def protected(self) -> list[str]:
        """The attributes, as `--protected` takes them."""
        return [
            f"{column.name}:{','.join(format(cut, 'f') for cut in column.cuts)}"
            if column.cuts
            else column.name
            for column in self.schema.with_role("protected")
        ]

    def outcome_columns(self, given: dict[str, Any], sheet: Sheet) -> dict[str, Any]:
        """The fields of `OutcomeColumns`: those `given`, and for the rest the model's own.

        Entry and weights belong to a sample, so they are taken only if this table has their
        columns.
        """
        schema, present = self.schema, set(map(fold, sheet.names))

        def named(role: Role) -> str | None:
            return next((column.name for column in schema.with_role(role)), None)

        own: dict[str, Any] = {"event": named("event")}
        if not given.keys() & {"time", "start", "end"}:
            own |= {"time": named("time"), "start": named("start"), "end": named("end")}
        if fold(given.get("event", own["event"]) or "") == fold(own["event"] or ""):
            competing = [column.name for column in schema.with_role("competing")]
            # In 1 and 2, the 1 may mean alive. Left unsaid, such a coding is asked about.
            is_plain = is_plain_event(schema.event_values) and not schema.censor_other_causes
            own["event_values"] = (
                () if is_plain and not schema.competing_values else schema.event_values
            )
            if not given.keys() & {"competing_values", "competing_column"}:
                own |= {"competing_values": schema.competing_values, "competing_column": competing}
        if schema.origin or fold(named("entry") or "") in present:
            own["entry"] = named("entry")
        if fold(named("weight") or "") in present:
            own["sample_weight"] = named("weight")
        found = own | given
        found["censor_other_causes"] = schema.censor_other_causes or "censor_other_causes" in given
        if found.get("entry"):
            found["origin"] = schema.origin
        elif schema.origin:
            raise InputError(f"The model's risks count from time {schema.origin:g}. Give --entry.")
        return found
