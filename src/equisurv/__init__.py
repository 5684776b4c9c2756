"""Fair and interpretable survival analysis.

Names load on first use, so that `import equisurv` costs nothing and pulls in no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from equisurv import metrics
    from equisurv.auditing.auditor import audit
    from equisurv.core.cohort import Cohort
    from equisurv.core.errors import InputError
    from equisurv.core.risk_model import RiskModel
    from equisurv.datasets.public import load_flchain, load_seer_public, load_support
    from equisurv.datasets.simulated import simulate_seer, true_survival
    from equisurv.mitigation.learning import mitigate
    from equisurv.mitigation.learnt_map import load_mitigation
    from equisurv.models.estimators import (
        CoxPH,
        DeepCox,
        DeepPseudo,
        DNNSurv,
        FairClassifier,
        PseudoNAM,
        load_model,
    )
    from equisurv.stats.jackknife import pseudo_values
    from equisurv.studies.any_model import cross_validate

_SUBMODULES = ("metrics",)
_HOMES = {
    "InputError": "core.errors",
    "pseudo_values": "stats.jackknife",
    "Cohort": "core.cohort",
    "RiskModel": "core.risk_model",
    "cross_validate": "studies.any_model",
    "audit": "auditing.auditor",
    "mitigate": "mitigation.learning",
    "load_mitigation": "mitigation.learnt_map",
    "load_flchain": "datasets.public",
    "load_support": "datasets.public",
    "load_seer_public": "datasets.public",
    "simulate_seer": "datasets.simulated",
    "true_survival": "datasets.simulated",
    "load_model": "models.estimators",
    **dict.fromkeys(
        ("CoxPH", "DeepCox", "DeepPseudo", "DNNSurv", "FairClassifier", "PseudoNAM"),
        "models.estimators",
    ),
}

__all__ = [*_SUBMODULES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"equisurv.{name}")
    if name in _HOMES:
        return getattr(import_module(f"equisurv.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'equisurv' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
