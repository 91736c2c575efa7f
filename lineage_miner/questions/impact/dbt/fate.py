"""What a proposal does to one node of a dbt project."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from lineage_miner.graph.changes import Change

Unknown = Literal["uncompiled", "base", "key", "unfollowed", "opaque", "branch", "source"]
"""Why a node could not be judged."""
Cause = tuple[str, str | None]
"""A node, and perhaps one of its columns."""
KEEP_ROWS = ("incremental", "snapshot")


@dataclass
class Fate:
    """What a proposal does to one node. Columns go by their new names, but for those that are gone."""

    changes: list[Change] = field(default_factory=list)
    columns: tuple[str, ...] | None = None
    """None if they are as they were."""
    gone: set[str] = field(default_factory=set)
    added: set[str] = field(default_factory=set)
    renamed: dict[str, str] = field(default_factory=dict)
    """The old name of each."""
    inherited: dict[str | None, Cause] = field(default_factory=dict)
    """The columns, and under None the rows, that change with a parent."""
    redefined: set[str] = field(default_factory=set)
    """The names in its query, of columns or not, that it computes differently."""
    failure: tuple[Cause, str] | None = None
    unknown: dict[Unknown, str] = field(default_factory=dict)
    """Each with a detail, which may be empty."""
    is_edited: bool = False
    needs_full_refresh: bool = False

    @property
    def changed(self) -> set[str | None]:
        """The columns whose values may change, and None if the rows may."""
        own = {each.column for each in self.changes if each.breaking and each.kind != "schema"}
        return own.union(self.inherited, [None] * bool(self.failure))

    def say(self, words: str, *, breaking: bool = True, column: str | None = None) -> None:
        self.changes.append(Change(column, "logic", "changed", words, breaking))
