"""What a model is: a network, a loss, a penalty and a row weighting."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, get_args

from pydantic import ConfigDict, Field, ValidationError
from pydantic.dataclasses import dataclass

from equisurv.core.errors import InputError
from equisurv.core.outcome import Outcome

Count = Annotated[int, Field(ge=1)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Fraction = Annotated[float, Field(ge=0, lt=1)]

Network = Literal["linear", "mlp", "additive", "combined", "spline", "stacked"]
Activation = Literal["relu", "selu"]
Loss = Literal["pseudo", "interval", "cox", "logistic"]
Targets = Literal["jackknife", "doubly_robust"]
Reweighting = Literal["balanced", "group_dro", "chi_square"]
Weighting = Literal["censoring", Reweighting]
Solver = Literal["adam", "newton", "scikit-survival"]
PaperPenalty = Literal["individual", "group", "censoring_individual", "censoring_group"]
HazardPenalty = Literal["hazard_individual", "hazard_group"]
OddsPenalty = Literal[
    "equal_odds_means", "equal_odds_mmd", "equal_odds_adversary", "representation_adversary"
]
Penalty = Literal[PaperPenalty, HazardPenalty, OddsPenalty]
LOG_ODDS, LOG_HAZARD, RISK_CHANGE = "log odds of no event", "log hazard", "change in risk"
_FOR_ANY_LOSS = get_args(Literal[PaperPenalty, HazardPenalty])


@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class ModelSpec:
    """docs/configuration.md describes each field."""

    network: Network = "mlp"
    hidden: tuple[Count, ...] = (64, 32)
    activation: Activation = "relu"
    dropout: Fraction = 0.0
    loss: Loss = "pseudo"
    targets: Targets = "doubly_robust"
    ranking: Amount = 0.0
    match_mean: bool = False
    weighting: Weighting | None = None
    penalty: Penalty | None = None
    fairness_weight: Amount = 0.1
    alpha: Amount = 0.01
    solver: Solver = "adam"
    ties: Literal["efron", "breslow"] = "efron"
    ridge: Positive | None = None
    learning_rate: Positive = 0.01
    weight_decay: Amount = 0.0
    averaging: Fraction = 0.0
    batch_size: Count = 128
    rows_per_epoch: Count | None = None
    max_epochs: Count = 100
    patience: Count | None = 10
    n_members: Count = 1
    fine_tune: bool = False
    encoder_learning_rate: Positive = 1e-4

    @classmethod
    def checked(cls, **settings: Any) -> ModelSpec:
        """With an InputError that names the setting."""
        try:
            return cls(**settings)
        except ValidationError as error:
            fault = error.errors()[0]
            if not fault["loc"]:
                raise InputError(str(fault["ctx"]["error"])) from None
            name, given = fault["loc"][0], fault["input"]
            raise InputError(f"{name}: {fault['msg']}; got {given!r}.") from None

    @property
    def is_exact(self) -> bool:
        """Whether it is a regression that is solved exactly, and needs no torch."""
        return self.solver != "adam"

    @property
    def has_coefficients(self) -> bool:
        return self.network == "linear" and (self.loss == "cox" or self.is_exact)

    @property
    def predicts_chances(self) -> bool:
        """Whether its outputs are the logits of having no event by each horizon."""
        return self.loss in ("pseudo", "logistic")

    @property
    def fits_whole_curves(self) -> bool:
        """Whether it estimates each patient's risk between the horizons too."""
        return self.loss == "cox" or self.network == "stacked"

    @property
    def has_shape_functions(self) -> bool:
        return self.network == "spline" or (self.network == "additive" and self.loss != "cox")

    @property
    def has_importances(self) -> bool:
        return self.has_shape_functions or self.network == "stacked"

    @property
    def term_scale(self) -> str:
        """What its shape functions and importances measure."""
        if self.network == "stacked":
            return RISK_CHANGE
        return LOG_HAZARD if self.loss == "cox" else LOG_ODDS

    @property
    def holds_back_rows(self) -> bool:
        """Whether training needs validation rows."""
        return not self.is_exact and self.network != "stacked"

    @property
    def complexity(self) -> tuple[bool, int, bool]:
        """Lower for a model that is easier to read and to check."""
        order = ("linear", "spline", "additive", "mlp", "combined", "stacked")
        return self.fine_tune, order.index(self.network), bool(self.penalty or self.weighting)

    @property
    def cost(self) -> int:
        """A rough rank of its time to train."""
        if self.fine_tune:
            return 1000
        has_terms = self.network in ("additive", "combined", "stacked")
        return self.n_members * (self.patience or 1) if has_terms else 0

    @property
    def target_kinds(self) -> list[str]:
        """The outputs of the targets stage that training needs."""
        if self.network == "stacked" or self.is_exact:
            return []  # a stack makes its own, at times of its own
        kinds = {"interval": ["interval"], "cox": []}.get(self.loss, [str(self.targets)])
        return [*kinds, "censoring_weights"] if self.weighting == "censoring" else kinds

    @property
    def needs_groups(self) -> bool:
        is_blind = self.penalty is None or self.penalty.endswith("individual")
        return not is_blind or self.weighting in ("balanced", "group_dro")

    @property
    def idle_settings(self) -> dict[str, str]:
        """The settings that cannot change this model, each with what it needs in order to."""
        is_pairwise = (self.penalty or "").endswith(("individual", "censoring_group"))
        needs = {
            "fairness_weight": (self.penalty or self.weighting == "chi_square", "a penalty"),
            "alpha": (is_pairwise, "a penalty that compares pairs of patients"),
            "ridge": (self.is_exact and self.network == "linear", "an exact linear fit"),
            "weight_decay": (not self.is_exact, "a network or a penalty; use ridge"),
            "targets": (self.loss == "pseudo", "the loss 'pseudo'"),
            "ties": (self.loss == "cox" or self.network == "stacked", "the loss 'cox'"),
            "dropout": (self.network not in ("linear", "spline"), "hidden layers"),
            "encoder_learning_rate": (self.fine_tune, "fine_tune"),
        }
        return {name: need for name, (is_met, need) in needs.items() if not is_met}

    def refuse_idle(self, given: Iterable[str]) -> None:
        for name in given:
            if need := self.idle_settings.get(name):
                raise InputError(f"{name} would do nothing here. It needs {need}.")

    def refuse_design(self, outcome: Outcome, name: str) -> None:
        """`name` is the model's."""
        if self.loss == "logistic" and not outcome.is_label:
            raise InputError(
                f"{name} cannot be used: the loss 'logistic' needs a label, not a time."
            )
        if outcome.is_label and (not self.predicts_chances or self.network == "stacked"):
            raise InputError(
                f"{name} cannot be used: it needs a time, and the outcome is a label. Use "
                "Logistic, "
                "SplineLogistic, or a network such as DeepPseudo."
            )
        if self.solver == "scikit-survival" and outcome.designs:
            fault = f"its solver, scikit-survival, cannot handle {outcome.designs[0]}"
            raise InputError(f"{name} cannot be used: {fault}. Use the solver 'newton'.")
        if outcome.has_late_entry and set(self.target_kinds) - {"doubly_robust"}:
            raise InputError(
                f"{name} cannot be used: the paper's pseudo values and censoring weights are not "
                "valid under delayed entry. Use a Cox model, or the targets 'doubly_robust'."
            )

    def refuse_inputs(self, has_image: bool, name: str) -> None:
        if self.fine_tune and not has_image:
            raise InputError(
                f"{name} cannot be used: there is no image to fine-tune an encoder on."
            )
        is_unshrunk = self.network == "linear" and self.is_exact
        if has_image and (is_unshrunk or self.network in ("additive", "combined", "stacked")):
            raise InputError(
                f"{name} cannot take an image. Use SplineCox, SplineLogistic, or a dense network "
                "such as DeepPseudo or FIDP."
            )

    def __post_init__(self) -> None:
        is_cox = self.loss == "cox"
        is_regression = self.loss in ("cox", "logistic") and not (self.penalty or self.weighting)
        if self.fine_tune and (self.network != "mlp" or self.n_members > 1):
            raise InputError("fine_tune needs the network 'mlp', with one member.")
        if self.penalty and self.penalty.startswith("hazard_") != is_cox:
            raise InputError(
                f"The penalty '{self.penalty}' does not go with the loss '{self.loss}'. "
                "Cox models take hazard_individual or hazard_group, and other models the rest."
            )
        if self.network == "spline" and (self.solver != "newton" or not is_regression):
            raise InputError(
                "A spline model takes the loss 'cox' or 'logistic', the solver 'newton' and no "
                "penalty."
            )
        is_plain = self.loss == "pseudo" and self.targets == "doubly_robust" and self.hidden
        if self.network == "stacked" and (not is_plain or self.penalty or self.weighting):
            raise InputError(
                "A stacked model needs hidden layers and doubly robust targets, and takes no "
                "penalty or weighting. Mitigate its predictions instead."
            )
        is_linear = self.network in ("linear", "spline")
        is_solvable = is_linear and is_regression and (is_cox or self.solver == "newton")
        if self.is_exact and not is_solvable:
            kinds = "Cox or logistic" if self.solver == "newton" else "Cox"
            raise InputError(
                f"The solver '{self.solver}' fits linear {kinds} models with no penalty."
            )
        if self.loss == "logistic" and self.weighting == "censoring":
            raise InputError("A label is not censored, so it takes no weighting 'censoring'.")
        parts = [self.weighting, self.penalty, "ranking" if self.ranking else None]
        for part in filter(None, parts):
            if part not in _FOR_ANY_LOSS and not self.predicts_chances:
                raise InputError(f"'{part}' needs the loss 'pseudo' or 'logistic'.")
        if self.weighting == "chi_square" and self.penalty:
            raise InputError("'chi_square' takes fairness_weight as its radius, and so no penalty.")
        is_layered = bool(self.hidden) and self.loss != "interval"
        if self.penalty == "representation_adversary" and not (
            self.network == "mlp" and is_layered
        ):
            raise InputError("'representation_adversary' needs an mlp with a hidden layer.")
        if self.network == "combined" and not is_layered:
            raise InputError("A combined network needs hidden layers, and not the loss 'interval'.")
        if self.network == "additive" and (self.dropout or not is_layered):
            raise InputError(
                "An additive network needs hidden layers, and takes neither dropout nor the loss "
                "'interval'."
            )
