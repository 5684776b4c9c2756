"""The cohort of a study on a user's file."""

from dataclasses import replace
from typing import Any

from equisurv.core.cohort import Cohort
from equisurv.datasets.own_file import read_own_cohort
from equisurv.models.collinearity import repeating_note
from equisurv.models.separation import list_separation_notes


def read_study_cohort(**options: Any) -> Cohort:
    """`read_own_cohort`, with notes on covariates that are collinear or separate the outcomes."""
    cohort = read_own_cohort(**options)
    notes = cohort.about.notes + repeating_note(cohort) + list_separation_notes(cohort)
    return replace(cohort, about=replace(cohort.about, notes=notes))
