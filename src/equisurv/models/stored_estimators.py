"""Opening a saved model as the estimator that it was."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from equisurv.core.limits import MIN_GROUP
from equisurv.models.cox_estimators import CoxPH, DeepCox, SplineCox
from equisurv.models.estimator_base import OPTIONAL_SETTINGS, Estimator
from equisurv.models.estimators import DeepPseudo, DNNSurv, FairClassifier, PseudoNAM, SuperLearner
from equisurv.models.fitted_model import FittedModel
from equisurv.models.saving import open_model


def load_model(folder: Path | str) -> Any:
    """The fitted estimator in a folder that `save` or `equisurv run` wrote.

    Given a study's folder, it is the model that the study recommends.
    Loading runs no code from the folder. A damaged model, or one of a newer format, is refused.

    Example:
        >>> import equisurv as es
        >>> cohort = es.simulate_seer(600)
        >>> es.CoxPH().fit(cohort.covariates[["age"]], cohort.y).save("model")
        >>> type(es.load_model("model")).__name__
        'CoxPH'
    """
    model = open_model(Path(folder))
    kind, spec = _estimator_for(model), model.predictor.spec
    known = asdict(spec) | {"horizons": model.predictor.horizons.tolist()}
    known |= model.about.get("parameters", {})
    known |= {"hidden": spec.hidden, "keep": tuple(known.get("keep", ()))}
    known.setdefault("min_group", model.schema.min_group if model.schema.sha256 else MIN_GROUP)
    known |= dict.fromkeys(spec.idle_settings.keys() & OPTIONAL_SETTINGS)
    parameters = {name: known[name] for name in kind().get_params() if name in known}
    return kind(**parameters)._adopt(model)


def _estimator_for(model: FittedModel) -> type[Estimator]:
    """The class that saved it. A study's model has none, and gets the one with its kind of spec."""
    classes = (CoxPH, DeepCox, DeepPseudo, DNNSurv, FairClassifier, PseudoNAM)
    by_name: dict[str, type[Estimator]] = {kind.__name__: kind for kind in classes}
    if model.about.get("estimator") in by_name:
        return by_name[model.about["estimator"]]
    spec = model.predictor.spec
    if "classes" in model.about:
        return FairClassifier
    if spec.network in ("spline", "stacked"):
        return SplineCox if spec.network == "spline" else SuperLearner
    if spec.loss == "cox":
        return CoxPH if spec.network == "linear" else DeepCox
    if spec.loss == "interval":
        return DNNSurv
    return PseudoNAM if spec.network == "additive" else DeepPseudo
