"""The words that readers see for the names in metrics.csv."""

from collections.abc import Collection

from equisurv.core.groups import ALL, group_name
from equisurv.metrics.catalogue import describe

_COHORTS = {
    "flchain": "FLChain",
    "support": "SUPPORT",
    "seer": "SEER",
    "seer_simulated": "SEER (simulated)",
    "support_baseline": "SUPPORT (baseline)",
    "cohort": "Your cohort",
    "seer_public": "SEER (public extract)",
}
WHOLE_SAMPLE = "Whole sample"
PAPER_VARIANT = "The C-index is Antolini's, with pycox's rule for ties, as in the paper."
OWN_VARIANT = "The C-index is Antolini's, with Harrell's rule for ties."
TRIAL = "Trial run with one seed and a few epochs. Do not report these numbers."


def cohort_label(name: str) -> str:
    return _COHORTS.get(name, name)


def group_label(attribute: str, group: str) -> str:
    return WHOLE_SAMPLE if attribute == ALL else group_name(attribute, group)


def group_labels(attribute: str, groups: Collection[str], most: int) -> list[str]:
    """Without the attribute, which a heading must then name, if any has over `most` letters."""
    labels = [group_label(attribute, group) for group in groups]
    return labels if max(map(len, labels), default=0) <= most else list(groups)


def setting_label(name: str) -> str:
    return name.replace("_", " ").capitalize()


def metric_label(name: str) -> str:
    return describe(name).label


def over_splits(count: int) -> str:
    """How a caption ends."""
    return f": mean ± standard deviation over {count} splits." if count > 1 else "."


def trial_note(is_trial: bool) -> str:
    return TRIAL if is_trial else ""
