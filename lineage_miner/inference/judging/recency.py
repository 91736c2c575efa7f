"""Whether a lake's tables tend to be made from recent ones. Each lake is asked, since habits differ.

A habit is a span of time, and how much less often a table that is older than that gets used. Each is weighed by how
well it foretells the parents that the values point to. Where age plays no part, no story gains or loses.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from lineage_miner.inference.judging.circumstances import Circumstances
from lineage_miner.inference.judging.options import Weighed
from lineage_miner.inference.sketch import Floats

_LEAST_TABLES, _SPANS = 12, 100
_FADINGS = np.array([1, 1 / 3, 1 / 10, 1 / 30, 1 / 100])
_PRIOR = np.array([0.8, 0.05, 0.05, 0.05, 0.05])


def with_recency(scored: Mapping[str, Weighed], known: Circumstances) -> dict[str, Weighed]:
    """Moves odds between a table's stories with older parents, and leaves their sum as it was."""
    dated = {table: _Dated(told) for table, told in scored.items() if any(option.lead > 0 for _, option in told)}
    telling = {table: each for table, each in dated.items() if each.has_one_parent}
    if len(telling) < _LEAST_TABLES:
        return dict(scored)
    spans = np.quantile([each.likeliest_lead for each in telling.values()], np.linspace(0, 1, _SPANS))
    habits = _habits(telling, spans, known)
    return {table: dated[table].rescored(spans, habits) if table in dated else told for table, told in scored.items()}


class _Dated:
    """A table's stories. Those whose parents are not all older have no share."""

    def __init__(self, told: Weighed) -> None:
        self.told, self.leads = told, np.array([option.lead for _, option in told])
        scores = np.where(self.leads > 0, [score for score, _ in told], -np.inf)
        self.shares = np.exp(scores - np.logaddexp.reduce(scores))
        score, option = told[scores.argmax()]
        self.likeliest_lead, self.has_one_parent = option.lead, score > 0 and len(option.story.parents) == 1

    def rescored(self, spans: Floats, habits: Floats) -> Weighed:
        use = np.tensordot(_use(self.leads[:, None] <= spans), habits)
        gains = np.log(use / (self.shares @ use)) * (self.leads > 0)
        return [(score + gain, option) for gain, (score, option) in zip(gains.tolist(), self.told, strict=True)]


def _use(within: np.ndarray) -> Floats:
    """From the share of some tables that is within each span, their mean use under each fading."""
    use: Floats = within[..., None] + (1 - within[..., None]) * _FADINGS
    return use


def _habits(tables: Mapping[str, _Dated], spans: Floats, known: Circumstances) -> Floats:
    """The probability of each span with each fading."""
    ages, fit = np.sort(list(known.ages.values())), np.log(_PRIOR)
    for table, dated in tables.items():
        older = np.searchsorted(ages, known.ages[table] - known.same_time)
        recent = older - np.searchsorted(ages, known.ages[table] - np.ceil(spans).astype(np.int64))
        fit = fit + np.log(_use(dated.shares @ (dated.leads[:, None] <= spans)) / _use(recent / older))
    habits: Floats = np.exp(fit - np.logaddexp.reduce(fit, axis=None))
    return habits
