"""How one session's effects rename, swap, clone and drop whole schemas and databases."""

from __future__ import annotations

from msgspec.structs import replace

from lineage_miner.core.dialects import Dialect
from lineage_miner.core.model import Gap, Outcome, Read, Reason
from lineage_miner.engine.binding.writes import Bound
from lineage_miner.engine.cascades import with_schema_moved
from lineage_miner.engine.changes import Change, same_columns
from lineage_miner.engine.definitions import BEGINNING, Definition, Key, SchemaVersion
from lineage_miner.engine.recorder import NOTHING, Recorder
from lineage_miner.engine.session_catalog import SessionCatalog
from lineage_miner.engine.transactions import State
from lineage_miner.parse.ir import ALL_TABLES, DropSchema, MoveSchema, Name


class Schemas:
    def __init__(self, recorder: Recorder, catalog: SessionCatalog, state: State, dialect: Dialect) -> None:
        self._recorder = recorder
        self._catalog = catalog
        self._state = state
        self._dialect = dialect

    def move(self, move: MoveSchema) -> None:
        """Rename, swap or clone each table and routine that a schema is known to have."""
        old, new = self._whole(move.source), self._whole(move.to)
        if move.verb == "rename" and len(move.to.parts) < len(move.source.parts):
            new = new._replace(catalog=old.catalog)
        there, back = self._namesakes(old, new), self._namesakes(new, old)
        self._catalog.registry.moved.update(there, there.values(), back, back.values())
        known = {key: definition for key in (*there, *back) if (definition := self._catalog.definition(key))}
        surely_there = {key for key, definition in known.items() if definition.evidence != "spelled"}
        if move.if_not_exists and surely_there.intersection(back):
            return
        moves = {key: to for key, to in (there | back if move.verb == "swap" else there).items() if key in known}
        if surely_there.isdisjoint(moves):
            detail = f"the tables of a schema are not known; it names {old.asset}, {new.asset}"
            self._recorder.result.add_gap(Gap(Reason.UNSUPPORTED, detail))
        starts = old.asset.removesuffix(ALL_TABLES), new.asset.removesuffix(ALL_TABLES)
        starts = starts if old.schema else (f"{old.catalog}.", f"{new.catalog}.")
        definitions = {key: self._recorder.as_defined(key) for key in (*moves, *moves.values())}

        def moved(key: Key) -> Definition:
            return with_schema_moved(definitions[key], way(key), old_stays=move.verb != "rename")

        def way(key: Key) -> tuple[str, str]:
            return starts if key.asset.startswith(starts[0]) else (starts[1], starts[0])

        version = self._recorder.version
        for key, to in moves.items():
            definition = moved(key)
            links, columns = same_columns(key.asset, definition.columns), definition.columns
            if move.verb == "clone" and definition.type != "table":  # its edges come from its query, as in a cascade
                self._recorder.versions(replace(version(to, definition, "replace"), cause="cascade"))
            elif move.verb == "clone":
                change = Change("replace", to.asset, links, columns, definition.type)
                self._move(key, change, (version(to, definition, "replace"),))
            elif move.verb == "rename" or (key in surely_there and to not in known):
                change = Change("rename", to.asset, links, columns, definition.type, key.asset, schemas=way(key))
                self._move(
                    key,
                    change,
                    (version(key, None, "rename"), version(to, definition, "rename")),
                )
            elif key in there or to not in known:  # once for each pair
                links |= same_columns(to.asset, definitions[to].columns)
                versions = (
                    version(key, moved(to), "alter"),
                    version(to, definition, "alter"),
                )
                change = Change("swap", to.asset, links, other=key.asset, schemas=way(key))
                self._move(key, change, versions, self._put_in_place(key, to))
        if move.verb == "rename" and (cascades := self._recorder.cascades()):
            for key, to in moves.items():
                cascades.renamed(key, to)

    def drop(self, drop: DropSchema) -> None:
        key = self._state.namespace.key(Name((drop.catalog or "", drop.schema or "", "")), self._dialect)
        self._recorder.versions()
        if self._dialect.log_may_hide_failures and self._recorder.result.statement.outcome is Outcome.STARTED:
            self._recorder.result.add_gap(
                Gap(Reason.UNKNOWN_OUTCOME, "a whole schema's DROP, whose tables are taken to be there")
            )
        elif cascades := self._recorder.cascades():
            cascades.dropped_all_in(key.catalog, drop.schema)

    def _whole(self, name: Name) -> Key:
        """The key for all the tables of a schema, or with no schema for those of a database."""
        key = self._state.namespace.key(name, self._dialect)
        return key._replace(schema=name.parts[-2] or None)

    def _namesakes(self, old: Key, new: Key) -> dict[Key, Key]:
        keys = self._catalog.registry.all_in(old.catalog, old.schema)
        own = (key for known in self._state.uncommitted.values() for key in known)
        keys += [key for key in own if key.catalog == old.catalog and old.schema in (None, key.schema)]
        return {key: key._replace(catalog=new.catalog, schema=new.schema or key.schema) for key in keys}

    def _put_in_place(self, *pair: Key) -> Bound:
        """A read of the one of two swapped tables that was made last, or of both. No edge shows that it is needed."""
        registry, position = self._catalog.registry, self._state.position
        lasting = [key for key in pair if not registry.is_scratch(key.asset, position)]
        made = {key: last.position if (last := registry.last_version(key, position)) else BEGINNING for key in pair}
        newest = [key for key in lasting if made[key] == max(made.values())]
        reads = (
            Read(key.asset, column) for key in newest for column in (None, *self._recorder.as_defined(key).columns)
        )
        return NOTHING._replace(reads=frozenset(reads))

    def _move(self, key: Key, change: Change, versions: tuple[SchemaVersion, ...], bound: Bound = NOTHING) -> None:
        if key.is_routine:
            self._recorder.versions(*versions)
        else:
            self._recorder.change(change, bound, versions)
