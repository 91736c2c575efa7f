"""What some SQL makes of one asset."""

from __future__ import annotations

from dataclasses import dataclass, field

from lineage_miner.model import Link


@dataclass
class Outcome:
    is_gone: bool = False
    goes_with_its_schema: bool = False
    is_rebuilt: bool = False
    links: frozenset[Link] | None = None
    """What is put into it, if it is written."""
    columns: tuple[str, ...] = ()
    """Where it is defined anew."""
    alterations: list[tuple[str, str]] = field(default_factory=list)
    """Each a column's old and new name. Either may be empty; they are equal where only its definition changes."""
    is_renamed_to: bool = False
    note: str | None = None
    """Another way in which all of it changes."""
    not_null: set[str] = field(default_factory=set)
    """The columns that are made NOT NULL, whether or not they are new."""
    defaulted: set[str] = field(default_factory=set)
    """Those that are given a default, or whose values are generated."""
    gains_constraint: bool = False

    @property
    def added(self) -> set[str]:
        return {new for old, new in self.alterations if not old}

    @property
    def required(self) -> set[str]:
        """The new columns that every writer must fill."""
        return self.added & (self.not_null - self.defaulted)
