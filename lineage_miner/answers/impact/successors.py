"""Which of today's jobs a proposal drops or rewrites. It may so mend what it would otherwise break."""

from __future__ import annotations

from collections.abc import Iterable

from lineage_miner.answers.impact.scripts import Script
from lineage_miner.graph.names import Node
from lineage_miner.graph.walk import Hop, Row
from lineage_miner.model import SQL_CODE, STAR


class Successors:
    def __init__(self, changes: Iterable[tuple[Script, Row]]) -> None:
        self._gone: set[str] = set()
        self._scripts: dict[tuple[str, str | None], Script] = {}
        """By asset and job. There is no job where no log shows the asset being written."""
        self.mended: set[str | None] = set()
        """The jobs whose reads of today no longer count."""
        for script, change in changes:
            asset, job = change["asset"], change["job"]
            outcome = script.outcomes[asset]
            if outcome.is_gone:
                self._gone.add(asset)
            elif outcome.links and (job or (outcome.is_rebuilt and change["kind"] == "logic")):
                self._scripts[asset, job] = script
            if outcome.is_gone or (outcome.is_rebuilt and outcome.links):
                self.mended.add(job)

    def of(self, asset: str, job: str | None) -> Script | None:
        """What takes the place of a job's statements for an asset."""
        return self._scripts.get((asset, job))

    def ends(self, asset: str, job: str | None) -> bool:
        return asset in self._gone or self.of(asset, job) is not None

    def still_uses(self, near: Node, hop: Hop, far: Node) -> bool:
        script = self.of(far.asset, None if hop.method == SQL_CODE else hop.job)
        if script is None or not script.outcomes[far.asset].is_rebuilt:
            return far.asset not in self._gone
        links = script.outcomes[far.asset].links or ()
        used = {script.folded(link.source_column or "") for link in links if link.source == near.asset}
        return bool(used) and (near.column in (None, STAR) or bool(used & {STAR, script.folded(near.column or "")}))
