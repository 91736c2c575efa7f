"""From the scores of a lake's stories to their probabilities."""

from __future__ import annotations

from collections.abc import Mapping
from math import inf

import numpy as np

from lineage_miner.inference.judging.births import Births
from lineage_miner.inference.judging.circumstances import Circumstances
from lineage_miner.inference.judging.options import Model, Option, Weighed, weighed
from lineage_miner.inference.judging.recency import with_recency

_BEYOND_DOUBT, _WORTH_A_REBUILD = 4.0, 3.0
_HOPELESS, _NO_RUNNER_UP = 7.0, 12.0
"""By how much a story of several parents, and of one, may trail another before it is left out."""
_CHAINS, _WARMING, _SWEEPS = 24, 8, 8


def probabilities(options: Mapping[str, list[Option]], known: Circumstances, model: Model) -> dict[str, Weighed]:
    """What a table's stories lack of 1 is the probability that it has no parent here."""
    scored = with_recency({table: _scored(options[table], model) for table in sorted(options)}, known)
    scored = {table: contenders for table, told in scored.items() if (contenders := _contenders(told))}
    if not scored:
        return {}
    stories = {table: [(), *(option.story.parents for _, option in told)] for table, told in scored.items()}
    scores = np.concatenate([[_rootless(told), *(score for score, _ in told)] for told in scored.values()])
    births, weights = Births(stories, known, _CHAINS), np.exp(scores.clip(-200, 200))
    shares = np.zeros(len(weights))
    for sweep in range(-_WARMING, _SWEEPS):
        births.sweep(weights)
        shares += births.shares(weights) / _SWEEPS if sweep >= 0 else 0
    by_table = np.split(shares, np.cumsum([len(told) for told in stories.values()])[:-1])
    return {
        table: [(share, option) for share, (_, option) in zip(own[1:].tolist(), told, strict=True)]
        for own, (table, told) in zip(by_table, scored.items(), strict=True)
    }


def _scored(options: list[Option], model: Model) -> Weighed:
    is_dated = sum(option.lead != 0 for option in options) > len(options) / 2
    weights = model["dated" if is_dated else "undated"]
    return [(option.bonus + weighed(weights, option.features), option) for option in options]


def _contenders(scored: Weighed) -> Weighed:
    """Without the stories that a far better one leaves no chance in any order of births."""
    older = max((score for score, option in scored if option.lead > 0), default=-inf)
    alone = {option.story.parents: score for score, option in sorted(scored, key=lambda each: each[0])}

    def has_a_chance(score: float, option: Option) -> bool:
        parents = option.story.parents
        best = max(older, *(alone.get((parent,), -inf) for parent in parents))
        is_near = score > best - (_NO_RUNNER_UP if len(parents) == 1 else _HOPELESS)
        return is_near and (option.lead >= 0 or score > older + _WORTH_A_REBUILD)

    return [each for each in scored if has_a_chance(*each)]


def _rootless(scored: Weighed) -> float:
    """However many steps it took, a table whose rows an older one has is no root."""
    sure = (score - _BEYOND_DOUBT for score, option in scored if option.lead > 0 and option.is_solid)
    return min(0.0, max(sure, default=0.0))
