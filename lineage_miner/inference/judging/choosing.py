"""Choosing one story for each opaque table, and saying how sure that is."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from math import exp, log
from typing import NamedTuple

from lineage_miner.inference.judging.circumstances import Circumstances
from lineage_miner.inference.judging.features import Features
from lineage_miner.inference.judging.options import Model, Option, Weighed, weighed
from lineage_miner.inference.judging.scoring import reachable
from lineage_miner.inference.judging.weighing import probabilities

_WORTH_OF_AN_ANCESTOR, _LEAST_UPSTREAM, _GENERATIONS = 0.25, 0.3, 3

Odds = dict[str, float]


class Choice(NamedTuple):
    option: Option
    odds: Odds
    """For every parent in any story, the probability that it is a direct one, before calibration."""
    doubts: dict[str, Features]
    """For each chosen parent, the features of its confidence."""

    @property
    def kind(self) -> str:
        return "dated" if self.option.lead > 0 else "undated"

    def confidence(self, parent: str, model: Model, of: str = "direct") -> float:
        return 1 / (1 + exp(-weighed(model[f"{self.kind}_{of}"], self.doubts[parent])))


def choose(options: Mapping[str, list[Option]], known: Circumstances, model: Model) -> dict[str, Choice]:
    """The surest choose first, and the others among the stories that then close no cycle."""
    likely = probabilities(options, known, model)
    direct = {table: _odds(told) for table, told in likely.items()}
    upstream = _upstream(likely, direct)
    parents: dict[str, set[str]] = {}
    choices = {}
    for table in sorted(likely, key=lambda table: (-max(direct[table].values()), table)):
        below = {parent for parent in direct[table] if table in reachable(parent, parents)}
        told = [(share, option) for share, option in likely[table] if below.isdisjoint(option.story.parents)]
        rootless = 1 - sum(share for share, _ in likely[table])
        best = _best(told, upstream[table]) if sum(share for share, _ in told) > max(rootless, 0) else None
        if best and max(upstream[table][parent] for parent in best.story.parents) >= _LEAST_UPSTREAM:
            parents[table] = set(best.story.parents)
            doubts = {p: _doubts(best, direct[table][p], upstream[table][p], rootless) for p in best.story.parents}
            choices[table] = Choice(best, direct[table], doubts)
    return choices


def _doubts(option: Option, direct: float, upstream: float, rootless: float) -> Features:
    return {
        "bias": 1.0,
        "odds": _logit(direct),
        "odds_upstream": _logit(upstream),
        "odds_of_any": _logit(1 - rootless),
        "weak": option.features.get("weak", 0),
        "unexplained": option.features.get("unexplained_share", 0),
        "guessed": option.features.get("subtotals_none", 0),
        "younger": float(option.lead < 0),
        "union": float(option.story.kind == "union"),
    }


def _odds(told: Weighed) -> Odds:
    odds: Odds = defaultdict(float)
    for share, option in told:
        for parent in option.story.parents:
            odds[parent] += share
    return dict(odds)


def _upstream(likely: Mapping[str, Weighed], direct: Mapping[str, Odds]) -> dict[str, Odds]:
    """For each possible parent, the probability that it is the parent or an ancestor."""
    upstream = dict(direct)
    for _ in range(_GENERATIONS):
        upstream = {table: _through(told, direct[table], upstream) for table, told in likely.items()}
    return upstream


def _through(told: Weighed, direct: Odds, upstream: Mapping[str, Odds]) -> Odds:
    odds = dict(direct)
    for share, option in (each for each in told if each[0] > 1e-3):
        above = [upstream.get(parent, {}) for parent in option.story.parents]
        for table in direct.keys() - option.story.parents:
            odds[table] += share * max(each.get(table, 0) for each in above)
    return odds


def _best(told: Weighed, upstream: Odds) -> Option:
    """The likeliest number of parents, and then the parents that are likeliest to be direct, or at least upstream."""
    counts: dict[int, float] = defaultdict(float)
    for share, option in told:
        counts[len(option.story.parents)] += share
    count = max(counts, key=counts.__getitem__)
    told = [(share, option) for share, option in told if len(option.story.parents) == count]
    odds = _odds(told)

    def gain(each: tuple[float, Option]) -> tuple[float, float]:
        share, option = each
        return round(sum(odds[p] + _WORTH_OF_AN_ANCESTOR * upstream[p] for p in option.story.parents), 6), share

    return max(told, key=gain)[1]


def _logit(probability: float) -> float:
    return log((probability + 0.002) / (max(1 - probability, 0) + 0.002))
