"""What training minimises: a loss plus a weighted penalty, for each replica."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from equisurv.models.neural import equal_odds, weightings
from equisurv.models.neural.batch import Batch
from equisurv.models.neural.networks import Output
from equisurv.models.neural.penalties import PENALTIES
from equisurv.models.spec import ModelSpec

_LOG_RISK_RANGE = 60.0  # keeps exp() inside single precision


@dataclass
class Objective:
    spec: ModelSpec
    fairness_weight: Tensor  # one for each replica
    group_log_weights: Tensor  # GroupDRO's state: (replicas, groups)

    def of(self, replicas: Tensor) -> Objective:
        weight, log_weights = self.fairness_weight[replicas], self.group_log_weights[replicas]
        return Objective(self.spec, weight, log_weights)

    def on_batch(self, output: Output, batch: Batch) -> Tensor:
        losses, rest = self.terms(output, batch)
        if self.spec.weighting == "group_dro":
            return weightings.group_dro(losses, batch.membership, self.group_log_weights) + rest
        return self._over_rows(losses) + rest

    def on_validation(self, scored: Iterable[tuple[Output, Batch]]) -> Tensor:
        """Row losses are weighed across all the batches, since one batch misjudges a group."""
        terms = [(*self.terms(output, batch), batch.pool, batch.rows) for output, batch in scored]
        by_batch, rests, pools, rows = zip(*terms, strict=True)
        losses, rest = torch.cat(by_batch, dim=1), sum(rests) / len(rests)
        if self.spec.weighting not in ("balanced", "group_dro"):
            return self._over_rows(losses) + rest
        membership = Batch(pools[0], torch.cat(rows, dim=1)).membership
        means, is_present = weightings.group_means(losses, membership)
        if self.spec.weighting == "balanced":
            return means.sum(dim=1) / is_present.sum(dim=1) + rest
        return means.masked_fill(~is_present, -torch.inf).amax(dim=1) + rest

    def terms(self, output: Output, batch: Batch) -> tuple[Tensor, Tensor | float]:
        """The rows' losses, (replicas, rows), and the terms that belong to the batch as a whole."""
        spec, causes = self.spec, [name for name in ("event", "competing") if name in batch]
        by_cause = output.scores.chunk(len(causes), dim=2) if causes[1:] else [output.scores]
        scores = by_cause[0]
        rest: Tensor | float = 0.0
        if spec.loss == "cox":
            each_cause = [
                cox_loss(own, batch["time"], batch[name], batch.first, spec.ties == "efron")
                for own, name in zip(by_cause, causes, strict=True)
            ]
            losses = sum(each_cause[1:], each_cause[0])[:, None]
        elif spec.loss == "logistic":
            chances = scores.sigmoid()
            losses = (torch.nn.functional.softplus(scores) - batch["target"] * scores).mean(dim=2)
        else:
            chances = both = scores.sigmoid()
            if causes[1:]:
                event_free = chances * by_cause[1].sigmoid()
                both = torch.cat([chances, event_free], dim=2)
            target = batch["target"]
            # Equation 1, J (1 - 2 S) + S^2, is the squared error, less a constant.
            errors = torch.addcmul(target, both, torch.add(both, target, alpha=-2))
            losses = (errors * batch["weight"] if "weight" in batch else errors).mean(dim=2)
        if spec.ranking:
            rest = spec.ranking * _ranking_loss(scores, batch)
        if spec.penalty == "representation_adversary":
            penalty = equal_odds.from_representation(output.representation, batch)
        elif spec.penalty:
            if spec.loss == "cox":
                chances = scores.clamp(max=_LOG_RISK_RANGE).exp()
            elif spec.loss == "interval":
                chances = _through_intervals(by_cause)
            penalty = PENALTIES[spec.penalty](chances.mT.contiguous(), batch, spec.alpha)
        else:
            return losses, rest
        return losses, self.fairness_weight * penalty + rest

    def _over_rows(self, losses: Tensor) -> Tensor:
        if self.spec.weighting == "chi_square":
            return weightings.chi_square(losses, self.fairness_weight)
        return losses.mean(dim=1)


def cox_loss(
    scores: Tensor, time: Tensor, event: Tensor, first: Tensor | None = None, efron: bool = False
) -> Tensor:
    """The batch's negative log partial likelihood for each event; by default, with Breslow's ties.

    `scores` has shape (replicas, rows, outputs); the result is a mean over the outputs. A row is at
    risk from the time `first`.
    """
    centred = scores.mT - scores.detach().amax(dim=1)[..., None]
    risk = centred.clamp(min=-_LOG_RISK_RANGE).exp()
    at_risk = time[:, None].repeat(1, time.shape[1], 1).ge_(time[:, :, None])
    if first is not None:
        at_risk *= first[:, None] <= time[:, :, None]
    if efron:
        tied = at_risk * at_risk.mT * event[:, None]
        at_risk -= tied * (tied.tril(-1).sum(dim=2) / tied.sum(dim=2).clamp(min=1))[..., None]
    terms = (torch.bmm(risk, at_risk.mT).log() - centred).mean(dim=1)
    return (terms * event).sum(dim=1) / event.sum(dim=1).clamp(min=1)


def _ranking_loss(logits: Tensor, batch: Batch) -> Tensor:
    """The Brier score cannot order patients whose survival is near 0 or 1.

    Under proportional hazards, log(-log S) is the Cox score, so the two terms agree. A row with a
    competing event stays at risk, as in Fine and Gray's model.
    """
    hazards, time = torch.nn.functional.softplus(-logits.clamp(max=_LOG_RISK_RANGE)), batch["time"]
    if "competing" in batch:
        time = time.masked_fill(batch["competing"], torch.inf)
    return cox_loss(hazards.log(), time, batch["event"], batch.first)


def _through_intervals(by_cause: Sequence[Tensor]) -> Tensor:
    """One minus the cumulative incidence, from `IntervalLink`'s logits."""
    logs = [torch.nn.functional.logsigmoid(logits) for logits in by_cause]
    if len(logs) == 1:
        return logs[0].cumsum(dim=2).exp()
    staying = logs[0] + logs[1]
    return 1 - ((staying.cumsum(dim=2) - staying).exp() * (1 - logs[0].exp())).cumsum(dim=2)
