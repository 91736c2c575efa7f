"""What is known of tables and routines, through time."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Literal, NamedTuple

import msgspec

from lineage_miner.effects.actions import AssetType, Define
from lineage_miner.model import STAR, Gap, Position, asset_name

BEGINNING: Position = (-(2**63), 0, 0)
TEMPORARY = "(temporary) "
"""Starts the name of whatever belongs to one connection. Such names never leave the replay, but in gaps."""

_LONGEST_SCRATCH_LIFE = timedelta(hours=24) // timedelta(microseconds=1)
_SCRATCH_NAME = re.compile(r"__dbt_(tmp|backup)\w*$|\bfivetran_\w+_staging\.", re.IGNORECASE)


def is_temporary(asset: str) -> bool:
    return asset.startswith(TEMPORARY)


class Key(NamedTuple):
    catalog: str | None
    schema: str | None
    name: str
    is_routine: bool = False

    @property
    def asset(self) -> str:
        return asset_name(self.catalog, self.schema, self.name)


class Definition(msgspec.Struct, frozen=True, omit_defaults=True):
    columns: tuple[str, ...] = (STAR,)
    type: AssetType = "table"
    generated: tuple[str, ...] = ()
    evidence: Literal["spelled", "exported", "given", "defined"] = "defined"
    """How it is known to exist. `given` is for `explain`, whose tables match in any letter case."""
    routine: Define | None = None


class Entry(msgspec.Struct, frozen=True):
    """From a position on, a name has a definition, or none."""

    key: Key
    position: Position
    definition: Definition | None
    verb: Literal["known", "create", "replace", "alter", "rename", "drop"] = "known"
    connection: str = ""


class Resolved(msgspec.Struct, frozen=True, cache_hash=True):
    """What a written name turned out to mean. Without an asset, it could not be told."""

    asset: str | None
    columns: tuple[str, ...] = (STAR,)
    generated: tuple[str, ...] = ()
    key: Key | None = None
    gap: Gap | None = None
    routine: Define | None = None
    is_view: bool = False


_STRENGTH = ("spelled", "exported", "given", "defined")


class Timeline:
    """Entries, looked up by the last part of their names.

    While schemas are being settled it takes new entries. Once `settled`, it holds all there will be.
    """

    def __init__(self, entries: Iterable[Entry] = (), *, settled: bool, bridges_scratch: bool = True) -> None:
        self.settled = settled
        self.recorded: list[Entry] = []
        self._entries: dict[str, dict[Key, list[Entry]]] = {}
        self._changes: dict[str, list[Position]] = {}
        self._scratch: dict[str, list[tuple[Position, Position]]] = {}
        for entry in sorted(entries, key=_order):
            self._insert(entry)
        if settled:
            for history in self._histories():
                _forget_what_came_later(history)
                if bridges_scratch and (lives := list(_scratch_lives(history))):
                    self._scratch[history[0].key.asset] = lives

    def _histories(self) -> Iterator[list[Entry]]:
        return (history for by_key in self._entries.values() for history in by_key.values())

    def _insert(self, entry: Entry) -> None:
        name = entry.key.name.lower()
        history = self._entries.setdefault(name, {}).setdefault(entry.key, [])
        if entry.position == BEGINNING:
            history[:] = [entry]  # the strongest evidence comes last
            return
        history.insert(bisect_left(history, entry.position, key=lambda other: other.position), entry)
        changes = self._changes.setdefault(name, [])
        changes.insert(bisect_left(changes, entry.position), entry.position)

    def record(self, entry: Entry) -> None:
        if not self.settled:
            self.recorded.append(entry)
            self._insert(entry)

    def epoch(self, name: str, position: Position) -> tuple[int, int]:
        """Equal for two lookups of a name exactly when they must give the same."""
        changes = self._changes.get(name)
        return (bisect_left(changes, position), len(changes)) if changes else (0, 0)

    def named(self, name: str, position: Position) -> dict[Key, Definition | None]:
        """Everything whose last part is `name`, in lower case. None marks what is known not to exist."""
        found = {}
        for key, history in self._entries.get(name, {}).items():
            index = bisect_left(history, position, key=lambda entry: entry.position)
            found[key] = history[index - 1].definition if index else None
        return found

    def is_scratch(self, asset: str, position: Position) -> bool:
        lives = self._scratch.get(asset)
        if not lives:
            return False
        index = bisect_left(lives, position, key=lambda life: life[1])
        return index < len(lives) and lives[index][0] <= position

    @property
    def has_scratch(self) -> bool:
        return bool(self._scratch)


def _order(entry: Entry) -> tuple[Position, int, str]:
    return entry.position, _STRENGTH.index(entry.definition.evidence) if entry.definition else 0, entry.connection


def _forget_what_came_later(history: list[Entry]) -> None:
    """An export or a spelled name is no proof that a table existed before the log shows it being created."""
    if len(history) > 1 and history[0].verb == "known" and history[1].verb == "create":
        known = history[0].definition
        if known and known.evidence != "given":
            del history[0]


def _scratch_lives(history: list[Entry]) -> Iterator[tuple[Position, Position]]:
    """The spans in which a table was made only to be renamed, swapped or merged into place."""
    start = None
    for index, entry in enumerate(history):
        if entry.definition is not None:
            if entry.verb in ("create", "replace") or (entry.verb == "rename" and start is None):
                start = entry
            continue
        if start and _is_scratch(start, entry, history[index + 1 : index + 2]):
            yield start.position, entry.position
        start = None


def _is_scratch(start: Entry, end: Entry, following: list[Entry]) -> bool:
    if _SCRATCH_NAME.search(start.key.asset):
        return True
    life = end.position[0] - start.position[0]
    if life > _LONGEST_SCRATCH_LIFE:
        return False
    # A table that is dropped or moved aside only to be made again at once is a lasting one.
    stays_gone = not following or following[0].position[0] - end.position[0] > life
    same_connection = start.connection == end.connection
    if end.verb == "drop" or start.verb == "rename":
        return same_connection and stays_gone
    return stays_gone or (same_connection and following[0].verb != "rename")
