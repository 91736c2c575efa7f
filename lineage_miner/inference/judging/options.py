"""The stories that the circumstances allow for each table, and their scores."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from itertools import product
from typing import NamedTuple

from lineage_miner.inference.judging.circumstances import Circumstances
from lineage_miner.inference.judging.drift import with_drift
from lineage_miner.inference.judging.features import Features, features_of
from lineage_miner.inference.judging.matches import Findings
from lineage_miner.inference.judging.rivals import Rivals
from lineage_miner.inference.judging.rows import SURE_BITS
from lineage_miner.inference.judging.stories import Story, stories_of

Model = dict[str, Features]
"""Weights by feature: `dated` and `undated` for stories; the same with `_direct` and `_upstream` for confidences."""

_READ_JUST_BEFORE, _CONFIRMED = 2.5, 30.0


@cache
def fitted_model() -> Model:
    """benchmarks/inference/fit.py makes it."""
    model: Model = json.loads(files(__package__).joinpath("model.json").read_text())
    return model


def weighed(weights: Features, features: Features) -> float:
    return sum(weights.get(name, 0) * value for name, value in features.items())


class Option(NamedTuple):
    story: Story
    lead: int
    """By how much its youngest parent is older than the child."""
    features: Features
    bonus: float
    """What the circumstances add, which no benchmark can teach."""

    @property
    def is_solid(self) -> bool:
        story = self.story
        is_explained = len(story.unexplained) <= len(story.child.operands) / 2
        return (
            is_explained
            and story.share > (0.9 if story.kind == "group" else 0.97)
            and all(match.bits > SURE_BITS and not match.conflicts for match in story.matches)
        )


Weighed = list[tuple[float, Option]]


def options_of(found: Mapping[str, Findings], known: Circumstances) -> dict[str, list[Option]]:
    found = with_drift(found)
    stories = {table: _stories(child, known) for table, child in found.items()}
    reverses = _Reverses(found, stories, known)
    return {
        table: list(_options(told, Rivals(found[table], found, known), reverses, known))
        for table, told in stories.items()
    }


class _Reverses:
    """How a would-be parent could itself be made from the child."""

    def __init__(self, found: Mapping[str, Findings], stories: Mapping[str, list[Story]], known: Circumstances) -> None:
        self._plain: set[tuple[str, str, str]] = set()
        self._made_from: dict[str, set[str]] = defaultdict(set)
        self._combines: dict[str, set[str]] = defaultdict(set)
        for table, story in ((table, story) for table, told in stories.items() for story in told):
            if len(story.unexplained) <= len(story.child.operands) / 4 and story.share > 0.97:
                self._plain |= {(parent, table, story.kind) for parent in story.parents}
            if all(known.lead(parent, table) > 0 for parent in story.parents):
                (self._combines if len(story.parents) > 1 else self._made_from)[table].update(story.parents)
        for table, child in found.items():
            narrower = (m for m in child.matches if m.parent_width < len(child.operands) and not m.is_grouped)
            self._combines[table].update(match.parent for match in narrower if match.share > 0.85)

    def features(self, story: Story) -> Features:
        pairs = product(story.parents, ("rows", "join", "union"))
        return {f"reverse_{kind}": 1.0 for parent, kind in pairs if (story.child.table, parent, kind) in self._plain}

    def holds_by_combining(self, parent: str, child: str) -> bool:
        """A union or join holds its parts just as a parent holds its extracts, and so does what is made from it."""
        return any(
            child in self._combines[table] for table in (parent, *self._made_from[parent], *self._combines[parent])
        )


def _bonus(known: Circumstances, parent: str, child: str) -> float:
    return _CONFIRMED * ((parent, child) in known.confirmed) + _READ_JUST_BEFORE * ((parent, child) in known.readers)


def _stories(child: Findings, known: Circumstances) -> list[Story]:
    """Younger tables stay apart, lest the child's own descendants crowd out the parts of its union or join."""
    table = child.table
    matches = [match for match in child.matches if (match.parent, table) not in known.excluded]
    usual = {m.parent for m in matches if known.lead(m.parent, table) >= 0 or _bonus(known, m.parent, table)}
    stories = stories_of(child, [match for match in matches if match.parent in usual])
    others = stories_of(child, matches) if any(match.parent not in usual for match in matches) else []
    return stories + [story for story in others if not usual.issuperset(story.parents)]


def _options(stories: list[Story], rivals: Rivals, reverses: _Reverses, known: Circumstances) -> Iterator[Option]:
    for story in stories:
        table = story.child.table
        lead = min(known.lead(parent, table) for parent in story.parents)
        bonus = sum(_bonus(known, parent, table) for parent in story.parents)
        if lead >= 0 or bonus or _overrules_ages(story, reverses):
            backwards = reverses.features(story) if lead <= 0 else {}
            yield Option(story, lead, features_of(story) | backwards | rivals.features(story), bonus)


def _overrules_ages(story: Story, reverses: _Reverses) -> bool:
    """A rebuild makes a parent look young, but it takes plain evidence to assume one."""
    main = story.matches[0]
    is_plain = not story.unexplained and story.share > 0.97 and main.bits > SURE_BITS and not main.conflicts
    return is_plain and not any(reverses.holds_by_combining(parent, story.child.table) for parent in story.parents)
