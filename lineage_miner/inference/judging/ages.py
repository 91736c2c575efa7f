"""Whether a lake's times say which table came first. Copying or restoring it leaves times that do not."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from lineage_miner.inference.judging.choosing import choose
from lineage_miner.inference.judging.circumstances import Circumstances
from lineage_miner.inference.judging.matches import Findings
from lineage_miner.inference.judging.options import Model, options_of

_LEAST_PAIRS, _SURE = 12, 0.85


def with_ages_checked(found: Mapping[str, Findings], known: Circumstances, model: Model) -> Circumstances:
    """Holds the ages against the pairs whose direction the values alone make plain."""
    ageless = replace(known, ages={})
    choices = choose(options_of(found, ageless), ageless, model) if known.ages else {}
    leads = [
        known.ages[child] - known.ages[parent]
        for child, choice in choices.items()
        for parent in choice.doubts
        if {parent, child} <= known.ages.keys() and choice.confidence(parent, model, "upstream") > _SURE
    ]
    near = [lead > 0 for lead in leads if 0 < abs(lead) <= known.same_time]
    far = [lead > 0 for lead in leads if abs(lead) > known.same_time]
    if len(far) >= _LEAST_PAIRS and sum(far) < 0.65 * len(far):
        return replace(known, ages={})
    return replace(known, same_time=0) if len(near) >= _LEAST_PAIRS and sum(near) >= 0.9 * len(near) else known
