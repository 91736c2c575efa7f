"""The impact of SQL that has not run yet: how it differs from what runs, and what that reaches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from lineage_miner.core.dialects import SPARK_PLAN
from lineage_miner.core.errors import ConfigError
from lineage_miner.core.model import STAR
from lineage_miner.declared.code import Code, code_in
from lineage_miner.graph.changes import Change
from lineage_miner.graph.coverage import statement_texts
from lineage_miner.graph.fields import column_of, missing_field
from lineage_miner.graph.names import Node
from lineage_miner.graph.schemas import dependencies, own_columns
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.graph.walk import Row
from lineage_miner.parse.sql.comparison import bare_words
from lineage_miner.questions.impact.dependents import KnockOn, Successors
from lineage_miner.questions.impact.differences import differences
from lineage_miner.questions.impact.dry_run import Script
from lineage_miner.questions.impact.objects import VIEWS, Dependent, Objects, Operation
from lineage_miner.questions.impact.outcomes import Outcome
from lineage_miner.questions.impact.reach import Impact, Proposal, impact
from lineage_miner.questions.impact.sequence import in_sequence
from lineage_miner.questions.impact.usage import Alteration
from lineage_miner.store.selections import Among, during

_NEW = "new: no log shows it"
_MAY_BE_REFUSED = ("retype", "truncate")
"""Besides the drops, whose nodes are among the removed."""


def proposed_code(
    snapshot: Snapshot, given: Iterable[str | Path], dialect: str | None, database: str | None, schema: str | None
) -> Iterator[Code]:
    """The code in files, folders and texts of SQL. By default it is in the dialect that the logs have most of."""
    for each in given:
        if isinstance(each, str):
            yield Code("the SQL given", each, dialect or _usual_dialect(snapshot), database, schema)
        else:
            yield from code_in([each], dialect or _usual_dialect(snapshot), database, schema)


def _usual_dialect(snapshot: Snapshot) -> str:
    counts = snapshot.store.totals("coverage", ["dialect"], {"statements": "sum"}).to_pylist()
    logged = [(row["statements"], row["dialect"]) for row in counts if row["dialect"] not in (None, SPARK_PLAN.name)]
    logged = logged or [(0, "spark") for row in counts if row["dialect"] == SPARK_PLAN.name]
    logged = logged or [
        (0, name) for name in snapshot.store.totals("catalog_exports", ["dialect"], {})["dialect"].to_pylist()
    ]
    logged = logged or [(0, "ansi")] * bool(len(snapshot.store.totals("catalog", ["schema"], {})))
    if not logged:
        raise ConfigError("The store has no SQL to tell the dialect from. Give it with --dialect.")
    return str(max(logged)[1])


def impact_of_code(snapshot: Snapshot, code: Iterable[Code]) -> Impact:
    scripts = list(in_sequence(snapshot, code))
    objects = _objects_after(snapshot, scripts)
    made = [(script, change) for script in scripts for change in _changes(snapshot, script)]
    changes = [change for _, change in made]
    removed = {_node(c) for c in changes if c["breaking"] and (c["kind"], c["action"]) == ("schema", "removed")}
    changed = {_node(change) for change in changes if change["breaking"]} - removed
    successors = Successors(made)
    knock_on = KnockOn(snapshot, successors, objects)
    altering = [(c, alteration) for script, c in made if (alteration := _alteration(c, script.outcomes[c["asset"]]))]
    for change, alteration in altering:
        change["breaking"] |= knock_on.follow(_node(change), alteration)
    in_order, following = sorted(removed, key=str), objects.following_renames()
    dependents, parents = (
        [*objects.dependents(in_order), *_last_columns(objects, scripts)],
        objects.losing_rows(in_order),
    )
    knock_on.follow_objects(dependents, parents)
    causes = {dependent.cause for dependent in dependents}
    for change in changes:
        change["breaking"] |= _node(change) in causes
    proposal = Proposal(
        in_order,
        knock_on.vanishing,
        knock_on.failing,
        lambda near, hop, far: (near, far.asset) not in following and successors.still_uses(near, hop, far),
        successors.fixed | {view for _, view in following if snapshot.type(view) in VIEWS},
        {change["asset"] for change, _ in altering},
        [
            each.node
            for script in scripts
            for _, operations in script.steps
            for each in operations
            if each.verb in _MAY_BE_REFUSED
        ],
        dependents,
        parents,
        replaced={asset for script in scripts for asset, it in script.outcomes.items() if it.is_gone or it.is_rebuilt},
    )
    found = impact(snapshot, sorted(changed, key=str), proposal)
    found.changes = [{key: value for key, value in change.items() if key != "source"} for change in changes]
    of_scripts = [f"{script.code.where}: {doubt}" for script in scripts for doubt in script.doubts]
    found.doubts[:0] = dict.fromkeys(of_scripts + knock_on.doubts)
    return found


def _objects_after(snapshot: Snapshot, scripts: list[Script]) -> Objects:
    """Run the scripts in order, and add to each what it drops, renames or empties besides the tables that it names."""
    objects = Objects(snapshot)
    for script in scripts:
        for node, doubt in script.lost_constraints.items():
            own = (
                row for row in objects.today(Node(node.asset)) if Node(row["dependent_asset"], row["dependent"]) == node
            )
            if not any(row["kind"] in ("foreign_key", "check") for row in own):  # an upsert may need a key
                script.doubts.append(doubt)
        for statement, operations in script.steps:
            new = [each for each in operations if not _is_routine(snapshot, objects, script, statement, each)]
            for node, operation in objects.run(new).items():
                script.extend(node, operation)
    return objects


def _is_routine(snapshot: Snapshot, objects: Objects, script: Script, statement: str, operation: Operation) -> bool:
    """Whether it clears a table that it fills again, as the logs show it doing already."""
    asset = operation.node.asset
    is_rebuilt = script.outcomes.get(asset, Outcome()).is_rebuilt and operation.verb in ("drop", "truncate")
    if not (is_rebuilt and script.outcomes[asset].links and objects.today(operation.node)):
        return False
    runs = snapshot.store.totals("runs", ["shape_id"], {}, [Among("target", [asset]), *during(None, snapshot.moment)])
    logged = statement_texts(snapshot.store, runs["shape_id"].to_pylist()).values()
    return any(bare_words(part) == bare_words(statement) for text in logged for part in text.split(";"))


def _last_columns(objects: Objects, scripts: list[Script]) -> Iterator[Dependent]:
    for script in scripts:
        for asset, outcome in script.outcomes.items():
            dropped = {old for old, new in outcome.alterations if not new}
            yield from objects.last_column(asset, dropped, script.dialect) if dropped and not outcome.added else ()


def _alteration(change: Row, outcome: Outcome) -> Alteration | None:
    """What a change is to the statements that count on a table's definition."""
    column, action = change["column"], change["action"]
    if change["kind"] != "schema" or change["change"] == "type widened":
        return None
    if action == "added":
        return "required" if column in outcome.required else column and "added"
    if action == "removed":
        return "renamed" if any(old == column and new for old, new in outcome.alterations) else "dropped"
    return "restricted" if column or outcome.gains_constraint else None


def _changes(snapshot: Snapshot, script: Script) -> Iterator[Row]:
    """The changes that a script makes. What cannot be compared is added to its doubts."""
    for asset, outcome in sorted(script.outcomes.items()):
        found: Iterable[Change] = ()
        if snapshot.type(asset) and asset not in snapshot.absent:
            found = differences(snapshot, asset, outcome, script)
            script.doubts += [*_unknown_columns(snapshot, asset, script), *_twins(outcome)]
            script.doubts += _retyped_keys(snapshot, asset, script) if outcome.types else ()
        elif outcome.is_rebuilt or outcome.links is not None or outcome.is_renamed_to:
            found = [Change(None, "schema", "added", _NEW, False)]
        elif not outcome.goes_with_its_schema:
            script.doubts.append(f"no log shows that {asset} is there; check its name, --database and --schema")
        yield from ({"asset": asset, **change._asdict(), "code": script.code.where} for change in found)


def _node(change: Row) -> Node:
    return Node(change["asset"], None if change["column"] == STAR else change["column"])


def _unknown_columns(snapshot: Snapshot, asset: str, script: Script) -> Iterator[str]:
    outcome = script.outcomes[asset]
    columns = {*map(script.folded, outcome.columns or own_columns(snapshot.store, asset, snapshot.moment))}
    if columns and STAR not in columns:
        columns |= {new for old, new in outcome.alterations if old != new}
        missing = {*outcome.not_null, *(old for old, _ in outcome.alterations if old)} - columns
        for column in sorted(missing):
            if column_of(snapshot, Node(asset, column))[0].column not in columns:
                yield f"the logs show no column {column} in {asset}"
            else:
                yield from filter(None, [missing_field(snapshot, Node(asset, column))])


def _retyped_keys(snapshot: Snapshot, asset: str, script: Script) -> Iterator[str]:
    for row in dependencies(snapshot.store, [asset], snapshot.moment):
        is_enforced = row["kind"] == "foreign_key" and script.dialect.enforces_foreign_keys
        if is_enforced and script.folded(row["column"] or "") in script.outcomes[asset].types:
            yield f"the foreign key {row['dependent']} may not allow another type for {asset}.{row['column']}"


def _twins(outcome: Outcome) -> Iterator[str]:
    """A doubt for columns of one expression that differ only in letter case, since a swap would not show."""
    used = {(link.source, link.source_column, link.expression) for link in outcome.links or () if link.expression}
    alike = Counter((source, str(column).lower(), expression) for source, column, expression in used)
    for source, column, _ in sorted(key for key, count in alike.items() if count > 1):
        yield f"one expression uses columns of {source} that differ from {column} only in letter case"
