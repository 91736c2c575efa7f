"""Several files of SQL as one proposal: each is read after those that it builds on, and with the columns they leave."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from lineage_miner.assets.names import AssetName, without_system
from lineage_miner.core.model import STAR, Reason
from lineage_miner.declared.code import Code
from lineage_miner.graph.declared_edges import KnownAssets
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.questions.impact.dry_run import Script


class _Proposed(KnownAssets):
    """The store's assets, with the columns that some scripts leave them."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot.store, snapshot.moment)
        self.left: dict[str, list[str]] = {}
        self.keeps_old_columns = False

    def take(self, script: Script) -> None:
        for asset, outcome in script.outcomes.items():
            columns = list(outcome.columns or self.left.get(asset) or self.columns(asset))
            for old, new in outcome.alterations:
                columns = [new if script.folded(name) == old else name for name in columns] + [new] * (not old)
            if columns and STAR not in columns and (outcome.columns or outcome.alterations):
                self.left[asset] = list(dict.fromkeys(filter(None, columns)))

    def bears_on(self, code: Code) -> list[str]:
        words = code.words
        return [asset for asset in self.left if AssetName.parse(asset).last.lower() in words]

    def setting_of(self, code: Code) -> tuple[dict[str, list[str]], str | None]:
        tables, database = super().setting_of(code)
        for asset in self.bears_on(code):
            old = self.columns(asset) if self.keeps_old_columns else []
            tables[without_system(asset)] = list(dict.fromkeys([*self.left[asset], *old]))
        return tables, database


def in_sequence(snapshot: Snapshot, codes: Iterable[Code]) -> Iterator[Script]:
    known = _Proposed(snapshot)
    for script in _in_order([Script(code, known) for code in codes]):
        if known.bears_on(script.code):
            script = Script(script.code, known)
        if known.bears_on(script.code) and any(each.startswith(Reason.UNKNOWN_COLUMN.value) for each in script.doubts):
            known.keeps_old_columns = True  # so that its use of a column that goes is seen, and counts as breaking
            script, known.keeps_old_columns = Script(script.code, known), False
        known.take(script)
        yield script


def _in_order(scripts: list[Script]) -> Iterator[Script]:
    """The scripts in the order given, except that each waits for those that it builds on. A cycle keeps its order."""
    waiting = {
        script: {each for each in scripts if each is not script and _builds_on(script, each)} for script in scripts
    }
    while waiting:
        ready = next((script for script, needs in waiting.items() if needs.isdisjoint(waiting)), next(iter(waiting)))
        del waiting[ready]
        yield ready


def _builds_on(script: Script, other: Script) -> bool:
    """Whether it reads a table that the other defines, or names a column that the other adds."""
    for asset, outcome in other.outcomes.items():
        if asset in script.sources and outcome.columns and asset not in script.outcomes:
            return True
        new = {name.lower() for old, name in outcome.alterations if name and name != old}
        if new and (asset in script.sources or asset in script.outcomes) and not new.isdisjoint(script.code.words):
            return bool(script.sources)
    return False
