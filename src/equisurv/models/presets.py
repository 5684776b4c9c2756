"""The models of the library and of `run`, chosen on the public cohorts' validation rows."""

from dataclasses import replace

from equisurv.models.spec import ModelSpec

COX = ModelSpec(network="linear", hidden=(), loss="cox", solver="newton")
DEEP = ModelSpec(hidden=(64, 32), dropout=0.1, learning_rate=0.003, averaging=0.99, match_mean=True)
ADDITIVE = ModelSpec(network="additive", hidden=(32, 16), averaging=0.99, match_mean=True)
SPLINE = replace(COX, network="spline")
# No ranking loss, which would keep patients in one order at all times.
STACKED = replace(DEEP, network="stacked", patience=8, rows_per_epoch=25_000)

LOGISTIC = replace(COX, loss="logistic")
FINE_TUNED = ModelSpec(
    hidden=(32,),
    learning_rate=0.003,
    averaging=0.99,  # without it, the validation loss jumps about and stops training too soon
    batch_size=32,
    max_epochs=20,
    patience=3,
    rows_per_epoch=50_000,
    match_mean=True,
    fine_tune=True,
)
_MEMBERS = 5
OWN_MODELS = {
    "CPH": COX,
    "SplineCox": SPLINE,
    "Logistic": LOGISTIC,
    "SplineLogistic": replace(LOGISTIC, network="spline"),
    "SuperLearner": STACKED,
    "DeepPseudo": replace(DEEP, n_members=_MEMBERS),
    "PseudoNAM": replace(ADDITIVE, n_members=_MEMBERS),
    "FIDP": replace(DEEP, n_members=_MEMBERS, penalty="individual"),
    "FIPNAM": replace(ADDITIVE, n_members=_MEMBERS, penalty="individual"),
    "Ensemble": replace(DEEP, network="combined", n_members=_MEMBERS, ranking=0.1),
    "AdditiveEnsemble": replace(ADDITIVE, n_members=_MEMBERS, ranking=0.1),
    "FineTuned": FINE_TUNED,
}


def default_models(*, is_label: bool, has_image: bool) -> tuple[str, ...]:
    if has_image:
        return "SplineLogistic" if is_label else "SplineCox", "DeepPseudo", "FIDP"
    if is_label:
        return "Logistic", "SplineLogistic", "PseudoNAM", "FIPNAM", "DeepPseudo"
    return "CPH", "SplineCox", "PseudoNAM", "FIPNAM", "SuperLearner"
