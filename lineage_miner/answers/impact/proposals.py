"""The impact of SQL that has not run yet: how it differs from what runs, and what that reaches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from lineage_miner.answers.impact.dependents import KnockOn
from lineage_miner.answers.impact.differences import differences
from lineage_miner.answers.impact.reach import Impact, Proposal, impact
from lineage_miner.answers.impact.scripts import Outcome, Script
from lineage_miner.answers.inquiry import Inquiry
from lineage_miner.audit.known_assets import KnownAssets
from lineage_miner.designs.code import Code, code_in
from lineage_miner.dialects import SPARK_PLAN
from lineage_miner.errors import ConfigError
from lineage_miner.graph.changes import Change
from lineage_miner.graph.names import Node
from lineage_miner.graph.schemas import own_columns
from lineage_miner.graph.walk import Hop, Row
from lineage_miner.model import STAR

_NEW = "new: no log shows it"


def proposed_code(
    inquiry: Inquiry, given: Iterable[str | Path], dialect: str | None, database: str | None, schema: str | None
) -> Iterator[Code]:
    """Paths are files or folders, and texts are SQL. By default it is in the dialect that the logs have most of."""
    for each in given:
        if isinstance(each, str):
            yield Code("the SQL given", each, dialect or _usual_dialect(inquiry), database, schema)
        else:
            is_manifest = each.suffix.lower() == ".json"
            yield from code_in([each], dialect if is_manifest else dialect or _usual_dialect(inquiry), database, schema)


def _usual_dialect(inquiry: Inquiry) -> str:
    counts = inquiry.store.totals("coverage", ["dialect"], {"statements": "sum"}).to_pylist()
    logged = [(row["statements"], row["dialect"]) for row in counts if row["dialect"] not in (None, SPARK_PLAN.name)]
    if not logged:
        raise ConfigError("The store has no SQL to tell the dialect from. Give it with --dialect.")
    return str(max(logged)[1])


def impact_of_code(inquiry: Inquiry, code: Iterable[Code]) -> Impact:
    known = KnownAssets(inquiry.store, inquiry.moment)
    scripts = [Script(each, known) for each in code]
    outcomes = {asset: outcome for script in scripts for asset, outcome in script.outcomes.items()}
    changes = [change for script in scripts for change in _changes(inquiry, script)]
    breaking = [change for change in changes if change["breaking"]]
    removed = {_node(c) for c in breaking if (c["kind"], c["action"]) == ("schema", "removed")}
    rewritten = {asset for asset, outcome in outcomes.items() if outcome.is_gone or outcome.is_rebuilt}
    mended = {change["job"] for change in changes if change["asset"] in rewritten}

    def still_uses(near: Node, hop: Hop, far: Node) -> bool:
        """The same proposal may mend or drop what would break."""
        if far.asset not in rewritten:
            return True
        links = outcomes[far.asset].links or ()
        used = {link.source_column and link.source_column.lower() for link in links if link.source == near.asset}
        return bool(used) and (near.column in (None, STAR) or not used.isdisjoint((STAR, str(near.column).lower())))

    knock_on = KnockOn(inquiry, {asset for asset, outcome in outcomes.items() if outcome.links} | rewritten)
    for change in (change for change in changes if change["kind"] == "schema" and change["change"] != _NEW):
        if change["action"] != "changed" and (change["column"] or change["action"] == "removed"):
            knock_on.follow(_node(change), is_added=change["action"] == "added")
    proposal = Proposal(sorted(removed, key=str), knock_on.vanishing, knock_on.failing, still_uses, mended)
    found = impact(inquiry, sorted({_node(change) for change in breaking} - removed, key=str), proposal)
    found.changes = [{key: value for key, value in change.items() if key != "source"} for change in changes]
    found.doubts[:0] = dict.fromkeys(f"{script.code.where}: {doubt}" for script in scripts for doubt in script.doubts)
    found.has_literals = any("?" in script.text for script in scripts if any(o.links for o in script.outcomes.values()))
    return found


def _changes(inquiry: Inquiry, script: Script) -> Iterator[Row]:
    """What cannot be compared is added to the script's doubts."""
    for asset, outcome in sorted(script.outcomes.items()):
        found: Iterable[Change] = ()
        if inquiry.type(asset) and asset not in inquiry.absent:
            found = differences(inquiry, asset, outcome, script)
            script.doubts += _unknown_columns(inquiry, asset, outcome)
        elif outcome.is_rebuilt or outcome.links is not None or outcome.is_renamed_to:
            found = [Change(None, "schema", "added", _NEW, False)]
        else:
            script.doubts.append(f"no log shows that {asset} is there; check its name, --database and --schema")
        yield from ({"asset": asset, **change._asdict(), "code": script.code.where} for change in found)


def _node(change: Row) -> Node:
    return Node(change["asset"], None if change["column"] == STAR else change["column"])


def _unknown_columns(inquiry: Inquiry, asset: str, outcome: Outcome) -> Iterator[str]:
    columns = {column.lower() for column in outcome.columns or own_columns(inquiry.store, asset, inquiry.moment)}
    for old, new in outcome.alterations if columns and STAR not in columns else ():
        if old and old.lower() not in columns:
            yield f"the logs show no column {old} in {asset}"
        columns.add(new.lower())
