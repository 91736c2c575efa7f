"""How one session's effects define, rename and drop routines and their overloads."""

from __future__ import annotations

from msgspec.structs import replace

from lineage_miner.core.dialects import Dialect
from lineage_miner.engine.definitions import Definition, Key
from lineage_miner.engine.recorder import Recorder
from lineage_miner.engine.resolver import Namespace
from lineage_miner.engine.session_catalog import SessionCatalog
from lineage_miner.engine.transactions import State
from lineage_miner.parse.ir import Define, Rename


class Routines:
    def __init__(self, recorder: Recorder, catalog: SessionCatalog, state: State, dialect: Dialect) -> None:
        self._recorder = recorder
        self._catalog = catalog
        self._state = state
        self._dialect = dialect

    def define(self, define: Define) -> None:
        key = self._state.namespace.key(define.name, self._dialect)
        others = [routine for routine in self._catalog.overloads(key) if routine.signature != define.signature]
        self._recorder.record(key, self._with_routines([*others, define]), "replace")

    def remove(self, key: Key, signature: tuple[str, ...] | None) -> list[Define]:
        """Remove one overload of a routine, or with no signature all, and give what went."""
        routines = self._catalog.overloads(key)
        kept = [routine for routine in routines if signature not in (None, routine.signature)]
        if len(routines) == 1 and len(signature or ()) == len(routines[0].signature):
            kept = []  # however its types are spelt
        if len(kept) < len(routines):
            self._recorder.record(key, self._with_routines(kept), "alter" if kept else "drop")
        return [routine for routine in routines if routine not in kept]

    def rename(self, rename: Rename, old: Key) -> None:
        new = Namespace(old.catalog, (old.schema or "",)).key(rename.to, self._dialect)._replace(is_routine=True)
        routines = self._catalog.overloads(old)
        if moved := self.remove(old, rename.signature):
            moved = moved if rename.schemas is None else [replace(each, schemas=rename.schemas) for each in moved]
            self._recorder.record(new, self._with_routines([*self._catalog.overloads(new), *moved]), "replace")
            if new != old and len(moved) == len(routines) and (cascades := self._recorder.cascades()):
                cascades.renamed(old, new)
        else:  # whatever had the new name, its body is not this one's
            self.remove(new, rename.signature)

    def _with_routines(self, routines: list[Define]) -> Definition | None:
        if not routines:
            return None
        return Definition(routine=routines[-1], overloads=tuple(routines[:-1]), dialect=self._dialect.name)
