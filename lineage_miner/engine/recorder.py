"""Hands the changes and definitions that a statement makes to its transaction."""

from __future__ import annotations

from msgspec.structs import replace

from lineage_miner.engine.binding.writes import Bound
from lineage_miner.engine.cascades import Cascades
from lineage_miner.engine.changes import Change, sources_of
from lineage_miner.engine.definitions import Definition, Key, SchemaVersion, Verb
from lineage_miner.engine.session_catalog import SessionCatalog
from lineage_miner.engine.transactions import Result, State, Statement, Work
from lineage_miner.parse.ir import AlterColumn

NOTHING = Bound(frozenset(), frozenset(), frozenset(), ())


class Recorder:
    def __init__(self, catalog: SessionCatalog, state: State, session: str) -> None:
        self._catalog = catalog
        self._state = state
        self.session = session
        self.result = Result(Statement(()))
        """The result of the statement that is being run."""

    def change(
        self,
        change: Change,
        bound: Bound = NOTHING,
        versions: tuple[SchemaVersion, ...] = (),
        is_indirect: bool = False,
    ) -> None:
        registry, position, reads = self._catalog.registry, self._state.position, bound.reads
        if registry.has_scratch:
            change = change._replace(scratch=registry.is_scratch(change.asset, position))
            hidden = {source for source in sources_of(bound.links) if registry.is_scratch(source, position)}
            if hidden and (change.type != "view" or change.scratch):
                reads = frozenset(read for read in reads if read.asset not in hidden)
        self._state.do(Work(self.result, position, change, versions, reads, bound.gaps, is_indirect=is_indirect))

    def versions(self, *versions: SchemaVersion) -> None:
        """Record new definitions, with no change to an edge."""
        self._state.do(Work(self.result, self._state.position, versions=versions))

    def version(self, key: Key, definition: Definition | None, verb: Verb) -> SchemaVersion:
        return SchemaVersion(key, self._state.position, definition, verb, self.session)

    def record(self, key: Key, definition: Definition | None, verb: Verb) -> None:
        """Give a name a new definition that changes no edge and no column."""
        self.versions(replace(self.version(key, definition, verb), altered=(None, None) if verb == "alter" else None))

    def as_defined(self, key: Key) -> Definition:
        return replace(self._catalog.definition(key) or Definition(), evidence="defined")

    def cascades(self) -> Cascades | None:
        """None in the replay, which is not sent the definitions that a statement does not name."""
        registry = self._catalog.registry
        return None if registry.is_complete else Cascades(registry, self.just_made, self._record_cascade)

    def just_made(self, key: Key) -> Definition | None:
        """A definition with what the effect that is running has done to it."""
        (at, order, step), own = self._state.position, self._state.uncommitted.get(key.name.lower(), {})
        return own[key] if key in own else self._catalog.registry.definition(key, (at, order, step + 1))

    def _record_cascade(self, key: Key, definition: Definition | None, alter: AlterColumn | None) -> None:
        version = self.version(
            key, definition and replace(definition, evidence="defined"), "alter" if definition else "drop"
        )
        columns = (alter.old, alter.new) if alter else (None, None) if definition else None
        self.versions(replace(version, altered=columns, cause="cascade"))
