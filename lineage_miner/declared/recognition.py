"""Which declared consumers a reader is."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Generic, NamedTuple, TypeVar

from lineage_miner.assets.matching import PatternIndex, is_literal
from lineage_miner.assets.names import is_location, without_system
from lineage_miner.attribution import former_name
from lineage_miner.declared.declarations import Consumer, Declarations, Match, SetAside

_KEYS = ("shape", "consumer", "account", "role", "client", "tool")
"""The most telling first."""
Conditions = tuple[tuple[str, tuple[str, ...]], ...]
"""Each key of a `match`, with its patterns."""
_Entry = TypeVar("_Entry", Consumer, SetAside)


class Reader(NamedTuple):
    """A consumer under one login."""

    consumer: str
    identified_by: str
    tool: str | None
    labels: str | None
    account: str | None
    role: str | None
    client: str | None
    shape: str | None
    """Only where its account is shared and nothing else names it. There is then a reader for each shape."""


def conditions(match: Match) -> Conditions:
    labels = [(f"labels.{name.lower()}", patterns) for name, patterns in match.labels.items()]
    return (*labels, *((key, getattr(match, key)) for key in _KEYS if getattr(match, key)))


def names_a_workload(match: Match) -> bool:
    """Whether a match names a workload, and not only a login or a tool, behind which there may be many."""
    return bool(match.consumer or match.shape or {name.lower() for name in match.labels} - {"tool", "dbt.target"})


def facts_of(reader: Reader) -> Iterator[tuple[str, str | None]]:
    """Each key of a `match` with a value that the reader has for it."""
    yield from ((key, getattr(reader, key)) for key in _KEYS)
    yield from ((f"labels.{key.lower()}", str(value)) for key, value in json.loads(reader.labels or "{}").items())
    if former := former_name(reader.consumer):
        yield "consumer", former
    if reader.identified_by == "target":  # a pattern need not have its system, and may end a path with a slash
        yield "consumer", without_system(reader.consumer) + "/" * is_location(reader.consumer)


class _Matches(Generic[_Entry]):
    """An index of entries by `match`, each under its rarest condition, since thousands meet thousands of readers."""

    def __init__(self, entries: Iterable[_Entry]) -> None:
        alike: dict[Conditions, list[_Entry]] = defaultdict(list)
        for entry in entries:
            alike[conditions(entry.match)].append(entry)
        self._listed: list[tuple[list[_Entry], list[tuple[str, set[str]]]]]
        self._listed = [(group, [(key, set(patterns)) for key, patterns in own]) for own, group in alike.items()]
        counts = Counter((key, each) for own in alike for key, patterns in own for each in patterns)
        self._filed: dict[tuple[str, str], list[int]] = defaultdict(list)
        for place, own in enumerate(alike):
            key, patterns = min(own, key=lambda condition: max(counts[condition[0], each] for each in condition[1]))
            for pattern in patterns:
                self._filed[key, pattern].append(place)
        by_key = defaultdict(list)
        for key, pattern in counts:
            by_key[key].append(pattern)
        self._indexes = {key: PatternIndex(patterns) for key, patterns in by_key.items()}

    def of(self, reader: Reader) -> Iterator[list[_Entry]]:
        """For each `match` that the reader meets, in the order of the file, the entries that have it."""
        met: dict[str, set[str]] = defaultdict(set)
        for key, fact in facts_of(reader) if self._listed else ():
            if key in self._indexes:
                met[key].update(self._indexes[key].matching(fact))
        for place in sorted({place for key in met for each in met[key] for place in self._filed.get((key, each), ())}):
            group, wanted = self._listed[place]
            if all(key in met and not met[key].isdisjoint(patterns) for key, patterns in wanted):
                yield group


class Recogniser:
    def __init__(self, declarations: Declarations) -> None:
        self._known: dict[Reader, list[list[Consumer]]] = {}
        self._consumers, self._set_aside = _Matches(declarations.consumers), _Matches(declarations.set_aside)
        self._shared = PatternIndex(declarations.shared_accounts)

    def is_shared(self, account: str | None) -> bool:
        return bool(self._shared.matching(account))

    def is_blanket(self, consumer: Consumer) -> bool:
        """Whether it names nothing but shared accounts, and so covers no one."""
        accounts = consumer.match.account
        return bool(accounts) and all(map(self.is_shared, accounts)) and not names_a_workload(consumer.match)

    def groups(self, reader: Reader) -> list[list[Consumer]]:
        """The consumers that a reader is, in groups that have the same `match`. Exact names come first."""
        if reader not in self._known:
            groups = (group for group in self._consumers.of(reader) if self._may_name(group[0].match, reader))
            self._known[reader] = sorted(groups, key=lambda group: _precision(group[0]))
        return self._known[reader]

    def consumers(self, reader: Reader) -> Iterator[Consumer]:
        return chain.from_iterable(self.groups(reader))

    def _may_name(self, match: Match, reader: Reader) -> bool:
        # An unattributed reader's only name is its account's, which would cover all that is behind that account.
        is_precise = names_a_workload(match) if reader.shape is None else bool(match.shape)
        return is_precise or not self.is_shared(reader.account)

    def set_aside_by(self, reader: Reader) -> str | None:
        return next((rules[0].name for rules in self._set_aside.of(reader)), None)


def _precision(consumer: Consumer) -> int:
    """The rank of its first condition that has no star."""
    exact = next((key for key, patterns in conditions(consumer.match) if all(map(is_literal, patterns))), None)
    return _KEYS.index(exact) if exact in _KEYS else len(_KEYS) + (exact is None)
