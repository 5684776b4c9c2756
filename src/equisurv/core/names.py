"""The names of models, cohorts and methods, and their order in every output."""

from collections.abc import Iterable

BASELINE_MODELS = ("CPH", "DCPH", "DNNSurv", "PseudoNAM", "FCPH", "FDCPH")
PROPOSED_MODELS = ("FIDP", "FIPNAM", "FIDPipcw", "FIPNAMipcw")
PAPER_MODELS = (*BASELINE_MODELS, *PROPOSED_MODELS)
# The trade-off study's unmitigated models.
BASES = ("plain", "ensemble", "additive")
DEFAULT_ENCODER = "densenet121.tv_in1k"
DATA_SET_IMAGE = "image"  # the column of files in a folder of chest X-rays
OWN_COHORT = "cohort"
PAPER_COHORTS = ("flchain", "support", "seer")
EXTRA_COHORTS = ("seer_simulated", "support_baseline", "seer_public")
_ORDER = (
    PAPER_MODELS[0],
    "SplineCox",
    "Logistic",
    "SplineLogistic",
    *PAPER_MODELS[1:3],
    "DeepPseudo",
    *PAPER_MODELS[3:],
    *PAPER_COHORTS,
    *EXTRA_COHORTS,
)
_METHODS = {
    "plain": "Plain training",
    "additive": "Additive ensemble",
    "additive_rank_map": "Rank map, additive",
    "balanced": "Balanced resampling",
    "group_dro": "GroupDRO",
    "chi_square": "Chi-square DRO",
    "individual": "F_I penalty",
    "group": "F_G penalty",
    "censoring_individual": "F_CI penalty",
    "censoring_group": "F_CG penalty",
    "equal_odds_means": "Equal odds by means",
    "equal_odds_mmd": "Equal odds by MMD",
    "equal_odds_adversary": "Equal odds by adversary",
    "equal_odds": "Thresholds for equal odds",
    "equal_opportunity": "Thresholds for equal opportunity",
    "sensitivity": "Thresholds for a sensitivity",
}


def in_order(names: Iterable[str]) -> list[str]:
    """The paper's names first, then the others by the alphabet."""
    unique = set(names)
    return [name for name in _ORDER if name in unique] + sorted(unique.difference(_ORDER))


def method_label(name: str) -> str:
    return _METHODS.get(name) or (name.replace("_", " ").capitalize() if name.islower() else name)
