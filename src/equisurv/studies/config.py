"""The shape of a study's config. docs/configuration.md describes each key."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)

from equisurv.core.errors import listing, suggestion
from equisurv.core.names import DEFAULT_ENCODER, EXTRA_COHORTS
from equisurv.core.outcome import LABEL_HORIZON
from equisurv.metrics.budgets import Budget
from equisurv.models.spec import Amount, Count, ModelSpec, OddsPenalty, PaperPenalty, Reweighting
from equisurv.stats.censoring_predictors import Censoring

PUBLIC_COHORTS = ("flchain", "support", *EXTRA_COHORTS)

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=60)]
Seed = Annotated[int, Field(ge=0)]
Share = Annotated[float, Field(gt=0, lt=1)]
Setting = Literal[
    "increment_all",
    "increment_majority",
    "increment_minority",
    "induced_majority",
    "induced_minority",
    "uncensored",
]
InTraining = Literal[PaperPenalty, Reweighting, OddsPenalty]
AfterTraining = Literal["rank_map", "shrinkage", "group_shift", "recalibration", "multicalibration"]
Move = Literal[
    "flchain_later", "support_cancer", "support_chronic", "support_coma", "rotterdam_gbsg"
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class SplitShares(Section):
    validation: Share
    test: Share

    @model_validator(mode="after")
    def leave_training_rows(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test leave no training rows.")
        return self


class TargetOptions(Section):
    engine: Literal["auto", "native", "prodlim"]
    prodlim_max_rows: Count
    weight_floor: Share


class CensoringSizes(Section):
    events: Count
    added: Count
    induced: Count
    seed: Seed = 0

    @model_validator(mode="after")
    def leave_events(self) -> Self:
        if self.induced >= self.events:
            raise ValueError("induced must be fewer than events.")
        return self


class Simulation(Section):
    rows: Annotated[int, Field(ge=100, le=10_000_000)] = 25319
    seed: Seed = 0
    dependent_censoring: Amount = 0


class DataFile(Section):
    """A user's file, and how to read it."""

    path: Path
    time: str | None = None
    time_unit: str | None = None
    start: str | None = None
    end: str | None = None
    event: str | None = None
    label: str | None = None
    image: str | None = None
    images_only: bool = False
    event_values: list[str | int] = []
    censor_other_causes: bool = False
    competing_values: list[str | int] = []
    competing_column: str | list[str] = []
    entry: str | None = None
    origin: Amount | None = None
    sample_weight: str | None = None
    protected: Annotated[list[str], Field(min_length=1)]
    hide_protected: bool = False
    categorical: list[str] = []
    drop: list[str] = []
    keep: list[str] = []
    cluster: str | None = None
    site: str | None = None
    sheet: str | Count | None = None
    encoding: str | None = None
    missing_values: dict[str, list[str | int | float]] = {}
    where: dict[str, list[str | int | float]] = {}

    @model_validator(mode="after")
    def give_time_once(self) -> Self:
        is_by_time = self.time and not self.start and not self.end
        is_by_dates = self.start and self.end and not self.time
        if self.images_only and self.keep:
            raise ValueError("images_only leaves no covariate to keep.")
        if self.label:
            if self.time or self.start or self.end or self.event:
                raise ValueError("give either label, or a time and an event.")
        elif not self.event:
            raise ValueError("give either label, or a time and an event.")
        elif not (is_by_time or is_by_dates):
            raise ValueError("give either time, or both start and end.")
        return self


class CohortEntry(Section):
    file: DataFile | None = None
    external: Path | None = None
    simulation: Simulation | None = None
    censoring: CensoringSizes | None = None
    horizons: Annotated[list[Amount], Field(min_length=1, max_length=100)] | None = None


class Figure1(Section):
    cohorts: list[Name]
    plain: Name
    fair: Name
    horizons: Annotated[int, Field(ge=2, le=100)]


class Panel(Section):
    penalty: PaperPenalty
    grouped_by: Annotated[list[str], Field(min_length=1)]
    covariates: Annotated[list[str], Field(min_length=1)]


class Figure2(Section):
    plain: Name
    fair: Name
    members: Count
    panels: dict[Name, Panel]


class Claims(Section):
    similar_measure: Amount
    similar_curve: Amount
    similar_share: Amount
    generally: Share
    almost_every: Share


class Tuning(Section):
    cohorts: list[Name]
    models: list[Name]
    fairness_weights: Annotated[list[Amount], Field(min_length=1)]
    alphas: Annotated[list[Amount], Field(min_length=1)]
    tolerance: Amount


class DependentCensoring(Section):
    rows: Annotated[int, Field(ge=1000, le=1_000_000)]
    strength: Amount
    horizon: Amount


class TradeOff(Section):
    cohorts: list[Name]
    plain: ModelSpec
    ensemble: ModelSpec
    additive: ModelSpec
    in_training: dict[InTraining, list[Amount]]
    after_training: Annotated[
        dict[AfterTraining, list[Annotated[float, Field(ge=0, le=1)]]], Field(min_length=1)
    ]
    budgets: list[str]
    stress_tests: list[Literal["shift_year", "shift_shortcut", "label_bias"]]
    moves: list[Move]
    stress_horizons: Annotated[list[Amount], Field(min_length=1)]
    dependent_censoring: DependentCensoring | None

    @model_validator(mode="after")
    def check_parts(self) -> Self:
        for text in self.budgets:
            Budget.parse(text)
        plain = self.plain
        if plain.network != "mlp" or not plain.predicts_chances or plain.penalty or plain.weighting:
            raise ValueError(
                "plain must be an mlp with the loss 'pseudo' or 'logistic', and no "
                "penalty or weighting."
            )
        for method, weights in [*self.in_training.items(), *self.after_training.items()]:
            if bool(weights) == (
                method in ("balanced", "group_dro", "recalibration", "multicalibration")
            ):
                wanted = "no weights: write []" if weights else "a list of weights"
                raise ValueError(f"{method} takes {wanted}.")
        return self


class AuditOptions(Section):
    draws: Annotated[int, Field(ge=10, le=20_000)] = 1000
    threshold: Share | Literal["f1"] | None = None


class Trial(Section):
    cohorts: list[Name]
    settings: list[Setting]
    max_epochs: Count
    members: Count
    in_training: list[InTraining]
    stress_tests: list[str]
    moves: list[Move]
    draws: Annotated[int, Field(ge=10)]


def _upgrade_format(value: object) -> object:
    """Every config of format 2 is valid in format 3."""
    return 3 if value in (2, "2", "3") else value


class Study(Section):
    format: Annotated[Literal[3], BeforeValidator(_upgrade_format)] = 3
    kind: Literal["paper", "own"] = "paper"
    quick: bool = False
    seeds: Annotated[list[Seed], Field(min_length=1, max_length=200)]
    device: Literal["auto", "cpu", "cuda"]
    seer_export: Path | None
    encoder: str = DEFAULT_ENCODER
    min_group: Count
    r_squared: Share | None = None
    missing: Literal["model", "fill"]
    age_cut: Amount
    split: SplitShares
    horizon_quantiles: Annotated[list[Share], Field(min_length=1, max_length=100)]
    alpha: Amount
    targets: TargetOptions
    censoring: Censoring = "risk"
    cohorts: Annotated[dict[Name, CohortEntry], Field(min_length=1)]
    settings: list[Setting]
    censoring_models: list[Name]
    models: Annotated[dict[Name, ModelSpec], Field(min_length=1)]
    figure1: Figure1
    figure2: Figure2
    claims: Claims
    tuning: Tuning
    trade_off: TradeOff
    audit: AuditOptions = AuditOptions()
    trial: Trial

    @model_validator(mode="after")
    def check_entries(self) -> Self:
        for key in ("seeds", "horizon_quantiles", "settings"):
            values = getattr(self, key)
            if len(set(values)) < len(values):
                raise ValueError(f"{key} repeats a value: {listing(values, 20)}.")
        for name, entry in self.cohorts.items():
            is_known = name in (*PUBLIC_COHORTS, "seer")
            if not is_known and not entry.file:
                hint = suggestion(name, PUBLIC_COHORTS)
                raise ValueError(f"the cohort '{name}' is not built in, and has no file. {hint}")
            if entry.file and (is_known or name.startswith(("shift_", "label_bias"))):
                raise ValueError(f"'{name}' is a built-in cohort. Give your file another name.")
            if entry.simulation and name != "seer_simulated":
                raise ValueError(f"cohorts.{name}.simulation applies to seer_simulated alone.")
        first, *others = self.cohorts.values()
        if self.kind == "own" and (
            others or not first.file or not (first.horizons or first.file.label)
        ):
            raise ValueError(
                "a study of your own needs exactly one cohort, with a file and horizons."
            )
        for name, entry in self.cohorts.items():
            self._check_own_cohort(name, entry)
        if "seer" in self.cohorts and not self.seer_export:
            raise ValueError("the cohort 'seer' needs seer_export, your SEER*Stat case listing.")
        for name in (self.figure2.plain, self.figure2.fair):
            if name in self.models and not self.models[name].has_shape_functions:
                raise ValueError(f"figure2 needs additive networks, and {name} is not one.")
        return self

    def _check_own_cohort(self, name: str, entry: CohortEntry) -> None:
        file = entry.file
        if self.kind != "own" and (entry.external or (file and (file.label or file.image))):
            raise ValueError(f"cohorts.{name}: label, image and external need `kind: own`.")
        if (
            file
            and file.label
            and (entry.censoring or entry.horizons not in (None, [LABEL_HORIZON]))
        ):
            raise ValueError(f"cohorts.{name}: a label has neither horizons nor censoring.")
        if entry.external and (name not in self.trade_off.cohorts or (file and file.site)):
            raise ValueError(f"cohorts.{name}.external needs the trade-off study, and no site.")

    @property
    def own_file(self) -> DataFile | None:
        return next(iter(self.cohorts.values())).file if self.kind == "own" else None

    @property
    def has_images(self) -> bool:
        return bool(self.own_file and self.own_file.image)

    @property
    def has_label(self) -> bool:
        return bool(self.own_file and self.own_file.label)
