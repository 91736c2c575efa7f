"""The impact of SQL that has not run yet: how it differs from what runs, and what that reaches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from lineage_miner.answers.impact.dependents import KnockOn
from lineage_miner.answers.impact.differences import differences
from lineage_miner.answers.impact.outcomes import Outcome
from lineage_miner.answers.impact.reach import Impact, Proposal, impact
from lineage_miner.answers.impact.scripts import Script
from lineage_miner.answers.impact.successors import Successors
from lineage_miner.answers.impact.writers import Upset
from lineage_miner.answers.inquiry import Inquiry
from lineage_miner.audit.known_assets import KnownAssets
from lineage_miner.designs.code import Code, code_in
from lineage_miner.dialects import SPARK_PLAN
from lineage_miner.errors import ConfigError
from lineage_miner.graph.changes import Change
from lineage_miner.graph.names import Node
from lineage_miner.graph.schemas import own_columns
from lineage_miner.graph.walk import Row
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
    made = [(script, change) for script in scripts for change in _changes(inquiry, script)]
    changes = [change for _, change in made]
    removed = {_node(c) for c in changes if c["breaking"] and (c["kind"], c["action"]) == ("schema", "removed")}
    changed = {_node(change) for change in changes if change["breaking"]} - removed
    successors = Successors(made)
    knock_on = KnockOn(inquiry, successors)
    upsetting = [(script, c, upset) for script, c in made if (upset := _upset(c, script.outcomes[c["asset"]]))]
    for script, change, upset in upsetting:
        change["breaking"] |= knock_on.follow(_node(change), upset, script.dialect)
    redefined = {change["asset"] for _, change, _ in upsetting}
    proposal = Proposal(
        sorted(removed, key=str),
        knock_on.vanishing,
        knock_on.failing,
        successors.still_uses,
        successors.mended,
        redefined,
    )
    found = impact(inquiry, sorted(changed, key=str), proposal)
    found.changes = [{key: value for key, value in change.items() if key != "source"} for change in changes]
    of_scripts = [f"{script.code.where}: {doubt}" for script in scripts for doubt in script.doubts]
    found.doubts[:0] = dict.fromkeys(of_scripts + knock_on.doubts)
    found.has_literals = any("?" in script.text for script in scripts if any(o.links for o in script.outcomes.values()))
    return found


def _upset(change: Row, outcome: Outcome) -> Upset | None:
    """What a change is to the statements that count on a table's definition."""
    column, action = change["column"], change["action"]
    if change["kind"] != "schema":
        return None
    if action == "added":
        return "required" if column in outcome.required else column and "added"
    if action == "removed":
        return "renamed" if any(old == column and new for old, new in outcome.alterations) else "dropped"
    return "restricted" if column or outcome.gains_constraint else None


def _changes(inquiry: Inquiry, script: Script) -> Iterator[Row]:
    """What cannot be compared is added to the script's doubts."""
    for asset, outcome in sorted(script.outcomes.items()):
        found: Iterable[Change] = ()
        if inquiry.type(asset) and asset not in inquiry.absent:
            found = differences(inquiry, asset, outcome, script)
            script.doubts += [*_unknown_columns(inquiry, asset, script), *_twins(outcome)]
        elif outcome.is_rebuilt or outcome.links is not None or outcome.is_renamed_to:
            found = [Change(None, "schema", "added", _NEW, False)]
        elif not outcome.goes_with_its_schema:
            script.doubts.append(f"no log shows that {asset} is there; check its name, --database and --schema")
        yield from ({"asset": asset, **change._asdict(), "code": script.code.where} for change in found)


def _node(change: Row) -> Node:
    return Node(change["asset"], None if change["column"] == STAR else change["column"])


def _unknown_columns(inquiry: Inquiry, asset: str, script: Script) -> Iterator[str]:
    outcome = script.outcomes[asset]
    columns = {*map(script.folded, outcome.columns or own_columns(inquiry.store, asset, inquiry.moment))}
    if columns and STAR not in columns:
        columns |= {new for old, new in outcome.alterations if old != new}
        missing = {*outcome.not_null, *(old for old, _ in outcome.alterations if old)} - columns
        yield from (f"the logs show no column {column} in {asset}" for column in sorted(missing))


def _twins(outcome: Outcome) -> Iterator[str]:
    """Expressions are compared in one letter case, so a swap of these in one of them would not show."""
    used = {(link.source, link.source_column, link.expression) for link in outcome.links or () if link.expression}
    alike = Counter((source, str(column).lower(), expression) for source, column, expression in used)
    for source, column, _ in sorted(key for key, count in alike.items() if count > 1):
        yield f"one expression uses columns of {source} that differ from {column} only in letter case"
