"""What is known of all tables and routines through time, and which of their lifetimes were scratch.

What a statement means never depends on a later day. That is what lets a run start from a checkpoint.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial, reduce
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from lineage_miner.assets.generated import ALWAYS_SCRATCH
from lineage_miner.assets.rules import AssetRules
from lineage_miner.core.model import DAY, HOUR, MINUTE, STAR, Position
from lineage_miner.engine.definitions import BEGINNING, Definition, Key, SchemaVersion, ahead_of, named_by_rule
from lineage_miner.parse.ir import ColumnType

LONGEST_SCRATCH_LIFETIME = 12 * HOUR  # as long again tells whether it stays gone, so the verdict is in within a day
_REMADE_WITHIN = HOUR
_LONGEST_WAIT = 5 * MINUTE
_NEVER = ahead_of(2**63 - 1)

_STRENGTH = ("spelled", "exported", "given")
_VISIBLE_FROM = attrgetter("visible_from")


class History(NamedTuple):
    external_evidence: list[SchemaVersion]
    """What catalog exports and spelled names say. It counts only until the log's first definition."""
    defined: list[SchemaVersion]

    def timeline(self) -> list[SchemaVersion]:
        """The versions that were in force one after another, outside scratch lifetimes."""
        until = self.defined[0].position if self.defined else _NEVER
        known = [version for version in self.external_evidence if version.position < until]
        return [*known[:1], *filter(_is_exported, known[1:]), *lasting(self.defined)]


def _is_exported(version: SchemaVersion) -> bool:
    return version.definition is not None and version.definition.evidence == "exported"


class Span(NamedTuple):
    first: SchemaVersion
    definition: Definition
    end: SchemaVersion | None


def _scratch_lifetimes(defined: list[SchemaVersion]) -> Iterator[tuple[Position, Position]]:
    """The spans in which a table was made only to be renamed, swapped or merged into place."""
    by_name = bool(defined and ALWAYS_SCRATCH.search(defined[0].key.asset))
    start = None
    for index, version in enumerate(defined):
        if version.definition is None:
            if start and (by_name or _is_scratch(start, version, defined[index + 1 : index + 2])):
                yield start.position, version.position
            start = None
        elif by_name or version.verb == "rename":
            start = start or version
        elif version.verb not in ("alter", "catalog"):
            start = version
    if start and by_name:
        yield start.position, _NEVER


def _is_scratch(start: SchemaVersion, end: SchemaVersion, following: list[SchemaVersion]) -> bool:
    lifetime = end.position[0] - start.position[0]
    if lifetime > LONGEST_SCRATCH_LIFETIME:
        return False
    # A table that is dropped or moved aside only to be made again at once is a lasting one.
    stays_gone = not following or following[0].position[0] - end.position[0] > lifetime
    same_session = start.connection == end.connection
    if end.verb == "drop" or start.verb == "rename":
        # Spark's log has a JDBC write make the table just before the server's has that write drop and make it.
        return stays_gone and (same_session or not following or following[0].position[0] - end.position[0] > MINUTE)
    return stays_gone or (same_session and following[0].verb != "rename")


def lasting(defined: list[SchemaVersion]) -> list[SchemaVersion]:
    """The versions outside scratch lifetimes. The end of such a lifetime stays, as it ends what came before too."""
    lifetimes = list(_scratch_lifetimes(defined))

    def is_scratch(version: SchemaVersion) -> bool:
        index = bisect_left(lifetimes, version.position, key=lambda lifetime: lifetime[1])
        return index < len(lifetimes) and lifetimes[index][0] <= version.position < lifetimes[index][1]

    ends = {
        lifetime[1] for lifetime in lifetimes
    }  # undoing one of these brings back the scratch table, and not what came before
    kept = (version for version in defined if not is_scratch(version))
    return [
        replace(version, is_doubted=False) if version.is_doubted and version.position in ends else version
        for version in kept
    ]


def without_repeats(defined: list[SchemaVersion]) -> list[SchemaVersion]:
    """The versions less those that change no name's meaning and no scratch lifetime, as an hourly rebuild does."""
    if any(version.committed for version in defined):  # they show in another order
        return defined

    def repeats(before: SchemaVersion, version: SchemaVersion, after: SchemaVersion | None) -> bool:
        is_made_again = after is None or after.verb in ("create", "replace")
        return version.verb == "replace" and version.definition == before.definition and is_made_again

    triples = zip(defined, defined[1:], [*defined[2:], None], strict=False)
    return defined[:1] + [version for before, version, after in triples if not repeats(before, version, after)]


Join = Callable[[Definition, SchemaVersion], Definition | None]
"""Gives the definition with which a span goes on after a version, or None if that version ends it."""


def alike_in(aspect: Callable[[Definition], object]) -> Join:
    return lambda held, version: held if version.definition and aspect(version.definition) == aspect(held) else None


def spans(versions: list[SchemaVersion], join: Join) -> Iterator[Span]:
    """The times during which a definition stayed the same. Being dropped and made again at once is no break."""
    current: Span | None = None
    for version, following in zip(versions, [*versions[1:], None], strict=False):
        definition = version.definition
        if definition and version.began:
            first = replace(version, position=version.began[0], verb=version.began[1])
            current = Span(first, replace(definition, types=version.types_since), None)
            continue
        if definition is None and following and following.definition:
            # A tool that drops views by CASCADE makes them again only when their turn comes.
            takes_long = version.cause == "cascade" or (version.is_doubted and following.verb == "alter")
            if following.position[0] - version.position[0] <= (DAY if takes_long else _REMADE_WITHIN):
                continue
        elif current and (joined := join(current.definition, version)):
            current = current._replace(definition=joined)
            continue
        if current:
            yield current._replace(end=version)
        current = Span(version, definition, None) if definition else None
    if current:
        yield current


def same_schema(held: Definition, version: SchemaVersion) -> Definition | None:
    """The schema with what a version adds to its types, unless it is another. A rebuild seldom says them all."""
    new = version.definition
    if new is None or (new.type, new.columns, new.known) != (held.type, held.columns, held.known):
        return None
    if version.altered and version.altered[0] and STAR in new.columns:  # which leaves the list as it was
        return None
    if new.types == held.types:
        return held
    types = {each.column: each for each in held.types}
    for given in new.types:
        former = types.get(given.column, ColumnType(given.column))
        nullable = former.nullable if given.nullable is None else given.nullable
        types[given.column] = both = ColumnType(given.column, given.type or former.type, nullable)
        is_altered = version.altered is not None and version.altered[0] == given.column and both != former
        if is_altered or former.type not in (None, both.type) or former.nullable not in (None, nullable):
            return None
    return replace(held, types=tuple(types.values()))


def schema_spans(history: History) -> Iterator[Span]:
    """The spans of a table's schemas. An export stands only for a past that the log does not define."""
    exported, defined = filter(_is_exported, history.external_evidence), lasting(history.defined)
    first = history.defined[0] if history.defined else None
    if (
        first is None
        or first.altered
        or first.cause != "statement"
        or not any(version.definition for version in history.defined)
    ):
        known = [version for version in exported if first is None or version.position < first.position]
        if first and first.altered and not known:
            known = [SchemaVersion(first.key, BEGINNING, Definition(evidence="spelled"))]
        yield from (_as_it_was(span._replace(end=span.end or first)) for span in spans(known, same_schema))
    yield from map(_as_it_was, spans(defined, same_schema))


def _as_it_was(span: Span) -> Span:
    """A span with the columns that the ALTER at its end shows it to have had, whatever an export says."""
    if not (span.end and span.end.altered):
        return span
    (old, new), columns = span.end.altered, span.definition.columns
    if old != new and new in columns and span.first.verb == "known":
        columns = tuple(filter(None, (old if column == new else column for column in columns)))
    if old and old not in columns and (STAR in columns or span.first.verb == "known"):
        columns = (*columns, old)
    return span._replace(definition=replace(span.definition, columns=columns))


def still_needed(history: History, days: list[int]) -> Iterator[tuple[int, list[SchemaVersion]]]:
    """For a checkpoint at the start of each day, the few versions that give the same future as all of them would."""
    defined = history.defined
    schemas = list(spans(lasting(defined), same_schema)) if days else []
    spelled = [
        version
        for version in history.external_evidence
        if version.definition and version.definition.evidence == "spelled"
    ][:1]
    for day in days:
        recent, end = (bisect_left(defined, at * DAY, key=lambda version: version.position[0]) for at in (day - 1, day))
        needed = _digest(defined[:recent], schemas) + defined[recent:end]
        if needed := needed + [version for version in spelled if version.position[0] < day * DAY]:
            yield day, needed


def _digest(old: list[SchemaVersion], schemas: list[Span]) -> list[SchemaVersion]:
    """The first version, the last definition with its end, and the last to be run and to be committed."""
    made = next((index for index in reversed(range(len(old))) if old[index].definition), 0)
    committed = max(range(len(old)), key=lambda index: (old[index].visible_from, index), default=0)
    # Unlike a CREATE, undoing a DROP does not itself end the first version's lifetime.
    undone = [index for index in range(made) if old[index].is_doubted and not old[index].definition][-1:]
    indexes = sorted({0, *undone, made, made + 1, committed, len(old) - 1})
    kept = {index: old[index] for index in indexes if 0 <= index < len(old)}
    place = bisect_right(schemas, old[made].position, key=lambda span: span.first.position) if old else 0
    if place and ((span := schemas[place - 1]).end is None or span.end.position > old[made].position):
        kept[made] = replace(old[made], began=(span.first.position, span.first.verb), types_since=_types(span, old))
    return list(kept.values())


def _types(span: Span, old: list[SchemaVersion]) -> tuple[ColumnType, ...]:
    """The types that some of a span's versions give."""
    if not span.definition.types:
        return ()
    own = [version for version in lasting(old) if version.position >= span.first.position]
    saved = next((version.types_since for version in own if version.began), ())
    start = replace(span.definition, types=saved)
    return reduce(lambda held, version: same_schema(held, replace(version, altered=None)) or held, own, start).types


class SchemaRegistry:
    """The schema versions of all tables and routines, looked up by the last part of their names.

    While the schema history is built, it takes new versions from `start` on. Once `is_complete`, it takes no more.
    Each is `completed` first, by what its statement does not show.
    """

    def __init__(
        self,
        versions: Iterable[SchemaVersion] = (),
        *,
        is_complete: bool,
        bridges_scratch: bool = True,
        start: Position = BEGINNING,
        rules: AssetRules | None = None,
        completed: Callable[[SchemaVersion], SchemaVersion] = lambda version: version,
    ) -> None:
        self.is_complete = is_complete
        self.rules = rules or AssetRules()
        self.by_rule = lru_cache(100_000)(partial(named_by_rule, rules=self.rules))
        self.recorded: list[SchemaVersion] = []
        self._start = start
        self._completed = completed
        self._versions: dict[str, dict[Key, History]] = {}
        self._changes: dict[str, list[Position]] = {}
        self._scratch: dict[str, list[tuple[Position, Position]]] = {}
        self._times: dict[str, list[int]] = {}
        self._mentioning: dict[str, set[Key]] = {}
        self.keys: set[Key] = set()
        """Until it is complete: all that were ever heard of, committed or not."""
        self.moved: set[Key] = set()
        """What a statement about a whole schema has concerned. The replay needs those too, and it names none."""
        self.asked: set[str] = set()
        """The names that were looked up since a caller last emptied this."""
        self.aliases: dict[Key, set[Key]] = {}
        self.external: set[Key] = set()
        """Tables whose data stay when they are dropped."""
        for version in sorted(versions, key=_order):
            if version.same_as:
                self.aliases.setdefault(version.key, set()).add(version.same_as)
                self.external.update([version.same_as] if version.outlives else [])
            else:
                self._insert(version)
        for key, history in self.histories() if is_complete and bridges_scratch else ():
            if lifetimes := list(_scratch_lifetimes(history.defined)):
                self._scratch[key.asset] = lifetimes

    def histories(self) -> Iterator[tuple[Key, History]]:
        """Each key with its versions, in the order in which they were run."""
        for by_key in self._versions.values():
            for key, (external_evidence, defined) in by_key.items():
                yield key, History(external_evidence, sorted(defined, key=attrgetter("position", "connection")))

    def _insert(self, version: SchemaVersion) -> None:
        name = version.key.name.lower()
        history = self._versions.setdefault(name, {}).setdefault(version.key, History([], []))
        insort(history.external_evidence if version.verb == "known" else history.defined, version, key=_order)
        insort(self._changes.setdefault(name, []), version.visible_from)
        self.note(version)

    def note(self, version: SchemaVersion) -> None:
        """Remember which names a definition mentions, also before it is committed."""
        if version.definition and not self.is_complete:
            self.keys.add(version.key)
            for name in version.definition.mentions():
                self._mentioning.setdefault(name, set()).add(version.key)

    def mentioning(self, key: Key) -> list[Key]:
        """The objects whose definitions have ever mentioned a name like this one."""
        return sorted(self._mentioning.get(key.name.lower(), ()), key=repr)

    def definition(self, key: Key, position: Position) -> Definition | None:
        history = self._versions.get(key.name.lower(), {}).get(key)
        return (self._in_force(history, position) or [None])[0] if history else None

    def takes(self, position: Position) -> bool:
        return not self.is_complete and position >= self._start

    def record(self, version: SchemaVersion) -> None:
        if self.takes(version.position):
            self.recorded.append(version := self._completed(version))
            self._insert(version)

    def last_version(self, key: Key, position: Position) -> SchemaVersion | None:
        """The log's latest word on a table before a position."""
        defined = self._versions.get(key.name.lower(), {}).get(key, History([], [])).defined
        index = bisect_left(defined, position, key=_VISIBLE_FROM)
        return defined[index - 1] if index else None

    def has_just_taken_a_name_in_use(self, key: Key, position: Position, connection: str) -> bool:
        """Whether another session's RENAME to this name has just been logged, though a table still had the name."""
        last = self.last_version(key, position)
        if not (last and last.definition and last.verb == "rename" and last.connection != connection):
            return False
        before = self.last_version(key, last.position)
        return bool(before and before.definition) and position[0] - last.position[0] <= _LONGEST_WAIT

    def all_in(self, catalog: str | None, schema: str | None) -> list[Key]:
        """All that were ever heard of in a schema, or with no schema in a database."""
        keys = self.keys.union(*self._versions.values())
        return sorted((k for k in keys if k.catalog == catalog and k.schema and schema in (None, k.schema)), key=repr)

    def retract(self, version: SchemaVersion) -> None:
        name = version.key.name.lower()
        self._versions[name][version.key].defined.remove(version)
        insort(self._changes[name], version.visible_from)  # so that its epoch is a new one

    def epoch(self, name: str, position: Position) -> tuple[int, int, int]:
        """A cache key that is equal for two lookups of a name only when they must give the same."""
        self.asked.add(name)
        changes = self._changes.get(name)
        if not changes:
            return 0, 0, 0
        passed = bisect_left(changes, position)
        return passed, len(changes), position[0] // DAY if passed < len(changes) else 0

    def named(self, name: str, position: Position) -> dict[Key, Definition | None]:
        """Everything whose last part is `name`, in lower case. None marks what is known not to exist."""
        self.asked.add(name)
        histories = self._versions.get(name, {}).items()
        return {key: found for key, history in histories for found in self._in_force(history, position)}

    def _in_force(self, history: History, position: Position) -> list[Definition | None]:
        """The one definition at a position, or None if it is known not to exist. Empty if nothing is known."""
        external_evidence, defined = history
        if index := bisect_left(defined, position, key=_VISIBLE_FROM):
            return [defined[index - 1].definition]
        said = [each.definition for each in external_evidence if each.definition and each.position < position]
        best = max(reversed(said), key=lambda definition: _STRENGTH.index(definition.evidence), default=None)
        if self.is_complete and defined and defined[0].position[0] // DAY <= position[0] // DAY:
            # External evidence is no proof that a table existed earlier on the day of its logged CREATE.
            return [None if defined[0].verb == "create" and best and best.evidence != "given" else best]
        return [best] if best else []

    def steady_until(self, at: int) -> int:
        """The first time from `at` on at which a name that was `asked` for may mean something else."""
        until = (at // DAY + 1) * DAY
        for name in self.asked:
            if (times := self._times.get(name)) is None:
                versions = [version for history in self._versions.get(name, {}).values() for version in chain(*history)]
                times = self._times[name] = sorted({p[0] for e in versions for p in (e.position, e.visible_from)})
            if (index := bisect_left(times, at)) < len(times):
                until = min(until, times[index])
        return until

    def meant_by(self, key: Key, position: Position) -> list[Key]:
        """The tables that a name is an alias of. One that stands comes before those that were dropped."""
        tables = sorted({self.by_rule(table) for table in self.aliases.get(key, ()) if table != key}, key=repr)
        tables = tables or [named for named in [self.by_rule(key)] if named != key]
        return [table for table in tables if not self._is_dropped(table, position)] or tables

    def _is_dropped(self, key: Key, position: Position) -> bool:
        self.asked.add(key.name.lower())
        last = self.last_version(key, position)
        return last is not None and last.definition is None

    def is_scratch(self, asset: str, position: Position) -> bool:
        lifetimes = self._scratch.get(asset)
        if not lifetimes:
            return False
        index = bisect_left(lifetimes, position, key=lambda lifetime: lifetime[1])
        return index < len(lifetimes) and lifetimes[index][0] <= position

    @property
    def has_scratch(self) -> bool:
        return bool(self._scratch)


def _order(version: SchemaVersion) -> tuple[Position, Position, str]:
    return version.visible_from, version.position, version.connection
