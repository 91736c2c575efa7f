"""What is known of a lake besides its values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from lineage_miner.model import MINUTE


@dataclass(frozen=True)
class Circumstances:
    """Pairs are (parent, child)."""

    ages: Mapping[str, int] = field(default_factory=dict)
    """When each table first appeared, where that is known."""
    same_time: int = 10 * MINUTE
    """Ages that are nearer than this say nothing, since copying a lake gives such."""
    readers: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """Who read the parent just before the child appeared."""
    confirmed: frozenset[tuple[str, str]] = frozenset()
    excluded: frozenset[tuple[str, str]] = frozenset()

    def lead(self, parent: str, child: str) -> int:
        """By how much the parent is older. Zero where it is not known."""
        lead = self.ages[child] - self.ages[parent] if parent in self.ages and child in self.ages else 0
        return lead if abs(lead) > self.same_time else 0
