"""Where a disparity may come from: wrong labels, the site, or features that reveal the group."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from equisurv.auditing.audit_data import AuditData
from equisurv.auditing.contrasts import Contrasts, unit_variance
from equisurv.auditing.families import Family, select_groups_among
from equisurv.auditing.gaps import from_reference, widest
from equisurv.auditing.ledger import RANGE, Comparison, Ledger, Place
from equisurv.auditing.scoring import FamilyResults
from equisurv.auditing.subset_means import WITHHELD
from equisurv.core.arrays import Bools, Floats, Ints
from equisurv.core.limits import MIN_PATIENTS
from equisurv.core.outcome import LABEL_HORIZON, Outcome
from equisurv.metrics.at_horizon import Scored
from equisurv.metrics.catalogue import BIAS, MEASURES
from equisurv.metrics.uncertainty import at_one_horizon
from equisurv.models.probes import PROBE_ROWS, probe_scores
from equisurv.stats.case_control import CensoringModel
from equisurv.stats.intervals import Estimate, Multipliers

BY_SITE = (BIAS, "auc", "fnr", "fpr")


def record_label_errors(
    ledger: Ledger, data: AuditData, families: list[Family], multipliers: Multipliers
) -> None:
    """Among verified rows, the share whose recorded outcome differs from the verified one."""
    verified, patients, spread = np.asarray(data.verified), data.cohort.patients, 0.0
    is_wrong = verified != data.cohort.event
    fewest = patients.fewest(MIN_PATIENTS)

    def error_rate(rows: Ints) -> Estimate:
        if patients.count_units(rows) < fewest:
            return Estimate.missing(f"fewer than {fewest} {patients.noun} verified")
        scored = _as_classifier(np.zeros(len(rows)), is_wrong[rows], data, rows)
        return at_one_horizon(MEASURES["observed"], scored, rows, multipliers)

    is_verified = ~np.isnan(verified)
    is_rate_shown = select_groups_among(families, [is_verified], patients)
    is_count_shown = select_groups_among(families, [is_verified, ~is_verified], patients)
    for family in families:
        rates = []
        counts = []
        for code, group_rows in enumerate(family.members):
            rows = group_rows[is_verified[group_rows]]
            rate = error_rate(rows)
            rates.append(WITHHELD if rate.is_known and not is_rate_shown[family][code] else rate)
            counts.append(Estimate(len(rows)) if is_count_shown[family][code] else WITHHELD)
        rates = multipliers.with_draws(rates)
        place, labels = Place("", family.name, "", None, "label_error"), family.labels
        ledger.add("estimates", place._replace(metric="verified"), labels, counts)
        ledger.add("estimates", place, labels, rates)
        if not family.attributes:
            spread = unit_variance(rates[0])
            continue
        pairs = Contrasts.of_pairs(rates, spread)
        ledger.add("gaps", place, [RANGE], [widest(family, [pairs])])
        ledger.add("gaps", place, *from_reference(family, rates))
        ledger.test("gap", place, family, rates, pairs)


def record_sites(
    ledger: Ledger, results: FamilyResults, family: Family, sites: Sequence[str]
) -> None:
    """Each of `family`'s gaps within each site. `results` are its groups' at each site."""
    for metric in results.having(BY_SITE):
        place = Place(results.model, family.name, "", results.horizon, metric)
        estimates = results[metric]
        for code in results.family.suppressed_codes:
            estimates[code] = WITHHELD
        by_site = []
        for index, site in enumerate(sites):
            names, gaps = from_reference(family, estimates[index :: len(sites)])
            ledger.add(f"site {site}", place, names, gaps)
            by_site.append(gaps)
        spread = 2 * unit_variance(results.whole.estimates[metric])
        for name, *gaps in zip(names, *by_site, strict=True):
            if pairs := Contrasts.of_pairs(gaps, spread):
                where = place._replace(group=name)
                ledger.comparisons.append(Comparison("site", where, sites, gaps, pairs))


def record_probes(
    ledger: Ledger, data: AuditData, families: list[Family], multipliers: Multipliers
) -> None:
    """How well a linear probe tells each group from the rest, in patients it has not seen."""
    random, features = np.random.default_rng(0), pd.DataFrame(data.features)
    rows = np.sort(random.permutation(len(features))[:PROBE_ROWS])
    groups = [(family, code) for family in families for code in range(len(family.labels))]
    if not groups:
        return
    belongs = np.column_stack([family.codes[rows] == code for family, code in groups])
    patients = data.cohort.patients.take(rows)
    fewest = patients.fewest(MIN_PATIENTS)
    sizes = [
        min(patients.count_units(inside), patients.count_units(~inside)) for inside in belongs.T
    ]
    places = [Place("", each.name, each.labels[code], None, "probe_auc") for each, code in groups]
    reason = f"fewer than {fewest} {patients.noun} in the group or outside it"
    ledger.tables["estimates"] |= dict.fromkeys(places, Estimate.missing(reason))
    usable = np.flatnonzero(np.array(sizes) >= fewest)
    if not usable.size:
        return
    scores = probe_scores(features.iloc[rows], belongs[:, usable], data.units[rows])
    note = f"from a sample of {PROBE_ROWS:,} rows" if len(rows) < len(features) else ""
    for index, score in zip(usable, scores.T, strict=True):
        scored = _as_classifier(score, belongs[:, index], data, rows)
        estimate = at_one_horizon(MEASURES["auc"], scored, rows, multipliers)
        ledger.tables["estimates"][places[index]] = replace(estimate, note=note)


def _as_classifier(score: Floats, is_case: Bools, data: AuditData, rows: Ints) -> Scored:
    outcome = Outcome.of_label(is_case, data.cohort.outcome.weight[rows])
    (weighted,) = CensoringModel.of(outcome, np.array([LABEL_HORIZON])).weigh()
    return Scored(score, weighted, data.cohort.patients.take(rows))
