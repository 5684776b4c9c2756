"""The items of TRIPOD+AI (Collins et al., BMJ 385, 2024), and which of them a report covers."""

from collections.abc import Collection
from typing import NamedTuple

ANY, DEVELOPMENT, VALIDATION, SITES, GROUPS = "any", "development", "validation", "sites", "groups"
UPDATING = "updating"


class TripodItem(NamedTuple):
    """A report with any of the features `covered_in` covers it, at the place `where`."""

    number: str
    topic: str
    covered_in: tuple[str, ...] = ()
    where: str = ""
    is_for_development: bool = False


_METHODS, _BOTH = "the methods", (DEVELOPMENT, VALIDATION)
ITEMS = (
    TripodItem("1, 2", "Title and abstract"),
    TripodItem("3, 4", "Background, known inequalities, and objectives"),
    TripodItem("5, 6", "Data sources and dates; setting, eligibility and treatments"),
    TripodItem("7", "Preparation and checks of the data before they were read here"),
    TripodItem("8, 9", "How the outcome and the predictors were defined, chosen and measured"),
    TripodItem("10", "Sample size", (DEVELOPMENT,), _METHODS),
    TripodItem("11", "Missing data", _BOTH, _METHODS),
    TripodItem("12a", "How the data were used and divided", _BOTH, _METHODS),
    TripodItem(
        "12b, 12c",
        "Handling of predictors; the model and its internal validation",
        (DEVELOPMENT,),
        _METHODS,
        True,
    ),
    TripodItem("12d, 23b", "Differences between clusters, if there are any", (SITES,), "the sites"),
    TripodItem("12e", "Measures and plots of performance", (ANY,), _METHODS),
    TripodItem(
        "12f, 24", "Updating of the model, if any", (UPDATING,), "the methods, and what was learnt"
    ),
    TripodItem("12g", "How the predictions were calculated", _BOTH, _METHODS),
    TripodItem("13", "Class imbalance", (DEVELOPMENT,), _METHODS),
    TripodItem("14", "The approach to fairness", (GROUPS,), _METHODS),
    TripodItem("15", "The model's output and threshold", (ANY,), _METHODS),
    TripodItem("16", "How setting, eligibility and definitions differ from those of development"),
    TripodItem("17 to 19", "Ethics; funding, protocol and sharing; patient involvement"),
    TripodItem("20a", "The flow of participants into these data"),
    TripodItem("20b", "The participants' characteristics", _BOTH, "the tables of the cohort"),
    TripodItem("20c", "Comparison with the development data", (VALIDATION,), "the two cohorts"),
    TripodItem("21", "Numbers of participants and events", (ANY,), "the first table"),
    TripodItem("22", "The full model", (DEVELOPMENT,), "the saved models", True),
    TripodItem("23a", "Performance with intervals, also in subgroups", (ANY,), "the results"),
    TripodItem("25 to 27", "Interpretation, limitations, and use in care"),
)


def checklist(features: Collection[str]) -> tuple[list[TripodItem], list[TripodItem]]:
    """The items that a report with these features covers, and those left to the authors."""
    items = [item for item in ITEMS if DEVELOPMENT in features or not item.is_for_development]
    covered = [item for item in items if {ANY, *features} & set(item.covered_in)]
    return covered, [item for item in items if item not in covered]
