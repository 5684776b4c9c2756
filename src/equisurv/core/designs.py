"""The study designs that change what a risk means, and the words for them."""

from collections.abc import Collection

COMPETING_RISKS, DELAYED_ENTRY, SAMPLING_WEIGHTS = (
    "competing risks",
    "delayed entry",
    "sampling weights",
)
NET_RISK = "net risk"


def design_notes(designs: Collection[str], origin: float) -> list[str]:
    """What the reader of any result must know. `designs` may also hold NET_RISK."""
    notes = {
        NET_RISK: (
            "Risk here is net risk: other causes count as censored, as if they could not happen. "
            "It is above the real chance of the event."
        ),
        COMPETING_RISKS: (
            "Risk here is the cumulative incidence: the chance of the event before any competing "
            "event."
        ),
        DELAYED_ENTRY: (
            f"Rows are at risk only from their entry. Risk counts from time {origin:g}, for a "
            "patient who is free of the event then."
        ),
        SAMPLING_WEIGHTS: "Rows are weighted to their population. Counts are of rows, unweighted.",
    }
    return [note for design, note in notes.items() if design in designs]
