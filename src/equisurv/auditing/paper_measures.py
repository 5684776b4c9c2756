"""Rahman and Purushotham's four measures for each group, as means over the horizons."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from equisurv.auditing.audit_data import AuditData
from equisurv.auditing.contrasts import Contrasts, largest_of
from equisurv.auditing.families import Family
from equisurv.auditing.ledger import Ledger, Place
from equisurv.auditing.scoring import FamilyResults
from equisurv.core.arrays import Ints
from equisurv.core.groups import ALL, unlike_all
from equisurv.core.limits import MIN_OUTCOMES, MIN_PATIENTS
from equisurv.core.predictions import Predictions
from equisurv.metrics.evaluation import Evaluation
from equisurv.stats.intervals import Estimate, Multipliers


def record_pairwise(
    ledger: Ledger, data: AuditData, families: list[Family], multipliers: Multipliers
) -> None:
    """F_I and F_CI within each group, and F_CG over each family."""
    for family in families:
        groups = zip(family.labels, family.members, strict=True)
        asked = [(label, rows, name) for label, rows in groups for name in ("f_i", "f_ci")]
        if family.attributes:
            asked.append((ALL, families[0].members[0], "f_cg"))
        for label, rows, name in asked:
            if data.is_label and name != "f_i":
                continue
            own = replace(data.evaluation, paired_groups=family.codes).take(rows)
            for model, predictions in data.risk_models.items():
                estimate = _pairwise(name, own, predictions.take(rows), rows, multipliers)
                ledger.tables["estimates"][Place(model, family.name, label, None, name)] = estimate


def record_group_fairness(ledger: Ledger, results: Sequence[FamilyResults]) -> None:
    """F_G for one model and family, whose horizons `results` hold; and each group's own gap."""
    family = results[0].family
    gaps = [
        [group.mean_risk.minus(each.whole.mean_risk) for group in each.groups] for each in results
    ]
    choices = {unlike_all(label): slice(at, at + 1) for at, label in enumerate(family.labels)}
    for label, chosen in {**choices, ALL: slice(None)}.items():
        blocks = [Contrasts.of_each(found[chosen]) for found in gaps]
        largest = [largest_of([block])[0] for block in blocks if block]
        value, lower, upper = np.mean([(each.value, *each.interval) for each in largest], axis=0)
        place = Place(results[0].model, family.name, label, None, "f_g")
        ledger.tables["estimates"][place] = Estimate(value, bounds=(lower, upper))


def _pairwise(
    name: str, own: Evaluation, predictions: Predictions, rows: Ints, multipliers: Multipliers
) -> Estimate:
    size, fewest = (
        own.patients.count_units(np.arange(len(own))),
        own.patients.fewest(MIN_PATIENTS),
    )
    if size < fewest:
        return Estimate.missing(f"fewer than {fewest} {own.patients.noun}")
    if name != "f_i" and own.outcome.event.sum() < MIN_OUTCOMES:
        return Estimate.missing(f"fewer than {MIN_OUTCOMES} events")
    sampled, pairs = own.pairs(predictions).sample()
    influence = multipliers.by_block(rows[sampled], pairs.influence(name))
    note = f"from a sample of {len(sampled):,} rows" if len(sampled) < len(rows) else ""
    return Estimate(pairs.value(name), influence, support=size, scale="ratio", note=note)
