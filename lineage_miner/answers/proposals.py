"""The impact of SQL that has not run yet: how it differs from what runs, and what that reaches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from lineage_miner.answers.impact import Impact, Proposal, impact
from lineage_miner.answers.inquiry import Inquiry
from lineage_miner.answers.scripts import Outcome, Script
from lineage_miner.audit.known_assets import KnownAssets
from lineage_miner.designs.code import Code, code_in
from lineage_miner.dialects import SPARK_PLAN
from lineage_miner.errors import ConfigError
from lineage_miner.graph.changes import Change, State, compare
from lineage_miner.graph.coverage import statement_texts
from lineage_miner.graph.edges import holding
from lineage_miner.graph.names import Node
from lineage_miner.graph.runs import FILLING, runs
from lineage_miner.graph.schemas import own_columns
from lineage_miner.graph.statements import bare_words, choice_of_rows, excerpts, joined, only_adds, plainly, query_in
from lineage_miner.graph.walk import Hop, Row
from lineage_miner.model import STAR
from lineage_miner.replay.flows import edges_into, sources_of
from lineage_miner.store.selections import Among

_SAME = "the same as what runs, apart from its literals, which the store does not keep"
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
    changes: list[Row] = []
    doubts: list[str] = []
    outcomes: dict[str, Outcome] = {}
    for script in (Script(each, known) for each in code):
        where = script.code.where
        doubts += (f"{where}: {doubt}" for doubt in script.doubts)
        outcomes |= script.outcomes
        for asset, outcome in sorted(script.outcomes.items()):
            if inquiry.type(asset) and asset not in inquiry.absent:
                found = list(_differences(inquiry, asset, outcome, script.text))
                doubts += (f"{where}: {doubt}" for doubt in _unknown_columns(inquiry, asset, outcome))
            elif outcome.is_rebuilt or outcome.links is not None:
                found = [Change(None, "schema", "added", _NEW, False)]
            else:
                found = []
                doubts.append(f"{where}: no log shows that {asset} is there; check its name, --database and --schema")
            changes += ({"asset": asset, **change._asdict(), "code": where} for change in found)

    breaking = [change for change in changes if change["breaking"]]
    removed = {_node(c) for c in breaking if (c["kind"], c["action"]) == ("schema", "removed")}
    changed = {_node(change) for change in breaking} - removed

    def still_uses(near: Node, hop: Hop, far: Node) -> bool:
        """The same proposal may mend or drop what would break."""
        outcome = outcomes.get(far.asset)
        if outcome is None or not (outcome.is_gone or outcome.is_rebuilt):
            return True
        used = {
            link.source_column and link.source_column.lower()
            for link in outcome.links or ()
            if link.source == near.asset
        }
        return bool(used) and (near.column in (None, STAR) or not used.isdisjoint((STAR, str(near.column).lower())))

    mended = {
        change["job"] for change in changes if outcomes[change["asset"]].is_rebuilt or outcomes[change["asset"]].is_gone
    }
    proposal = Proposal(sorted(removed, key=str), _copied_by_stars(inquiry, removed), still_uses, mended)
    found_ = impact(inquiry, sorted(changed, key=str), proposal)
    found_.changes = [{key: value for key, value in change.items() if key != "source"} for change in changes]
    found_.doubts = [*dict.fromkeys(doubts), *found_.doubts]
    return found_


def _copied_by_stars(inquiry: Inquiry, removed: set[Node]) -> set[Node]:
    """The columns of tables that are made anew by a statement that never names them."""
    found, waiting = set[Node](), {node for node in removed if node.column}
    while waiting:
        where = [Among("source", {node.asset for node in waiting}), Among("source_column", {n.column for n in waiting})]
        edges = holding(inquiry.store.select("column_edges", where=where), inquiry.moment).to_pylist()
        texts = statement_texts(inquiry.store, {edge["shape_id"] for edge in edges})
        copies = {
            Node(edge["target"], edge["target_column"])
            for edge in edges
            if Node(edge["source"], edge["source_column"]) in waiting and inquiry.type(edge["target"]) != "view"
            if (words := bare_words(texts.get(edge["shape_id"], "")))[:1] == ["create"]
            if edge["source_column"] == edge["target_column"] and edge["source_column"].lower() not in words
        }
        waiting = copies - found
        found |= copies
    return found


def _node(change: Row) -> Node:
    return Node(change["asset"], None if change["column"] == STAR else change["column"])


def _unknown_columns(inquiry: Inquiry, asset: str, outcome: Outcome) -> Iterator[str]:
    columns = {column.lower() for column in outcome.columns or own_columns(inquiry.store, asset, inquiry.moment)}
    for old, new in outcome.alterations if columns and STAR not in columns else ():
        if old and old.lower() not in columns:
            yield f"the logs show no column {old} in {asset}"
        columns.add(new.lower())


def _differences(inquiry: Inquiry, asset: str, outcome: Outcome, text: str) -> Iterator[Change]:
    store, moment = inquiry.store, inquiry.moment
    edges, column_edges = (
        holding(store.select(table, where=[Among("target", [asset])]), moment).to_pylist()
        for table in ("edges", "column_edges")
    )
    sources = set(sources_of(outcome.links or frozenset()))
    # Several jobs may write one table. The code is taken for a new version of the one that reads the same.
    alike = Counter(edge["job"] for edge in edges if edge["source"] in sources or outcome.is_rebuilt or outcome.is_gone)
    job = min(
        alike, key=lambda job: (-sum(e["source"] in sources for e in edges if e["job"] == job), job), default=None
    )
    columns = own_columns(store, asset, moment) or [STAR]
    spelt = {name.lower(): name for name in (*columns, *(edge["target_column"] or "" for edge in column_edges))}
    if outcome.note:
        yield Change(None, "schema", "removed" if outcome.is_gone else "changed", outcome.note, True, job=job)
    for old, new in outcome.alterations:
        yield _alteration(spelt.get(old.lower(), old), new if old != new else spelt.get(old.lower(), old))
    if outcome.links is None:
        return
    if not outcome.links or job is None:
        words = "emptied" if not outcome.links else "rebuilt" if outcome.is_rebuilt else "written"
        yield Change(None, "logic", "changed", f"{words} by a statement that does not run today", True, job=job)
    own = [[_comparable(edge) for edge in each if edge["job"] == job] for each in (edges, column_edges)]
    before = State({"type": "", "columns": columns}, *own)
    after = _state(asset, outcome, before, spelt, job)
    found = [change._replace(job=job) for change in compare(before, after) if (job and outcome.links) or change.column]
    yield from found
    if job and outcome.links:
        running = statement_texts(store, _running(inquiry, asset, job, before.edges))
        yield from (change._replace(job=job) for change in _of_the_text(list(running.values()), text, found))


def _running(inquiry: Inquiry, asset: str, job: str, edges: list[Row]) -> set[int | None]:
    """An edge keeps the shape of its last run, which may have come after the moment."""
    moment = inquiry.moment
    if moment is None or all(edge["last_seen"] <= moment for edge in edges):
        return {edge["shape_id"] for edge in edges}
    earlier = runs(inquiry.store, [asset], min(edge["valid_from"] for edge in edges), moment)
    return {run["shape_id"] for run in [run for run in earlier if run["job"] == job and run["action"] in FILLING][-1:]}


def _alteration(old: str, new: str) -> Change:
    if not old:
        return Change(new, "schema", "added", "column added", False)
    if old == new:
        return Change(old, "schema", "changed", "column redefined", True)
    return Change(old, "schema", "removed", f"column renamed to {new}" if new else "column dropped", True)


def _comparable(edge: Row) -> Row:
    """Aliases and letter case are a matter of taste."""
    if not edge.get("source_column"):
        return edge
    expression = edge["expression"] and plainly(edge["expression"])
    return edge | {"source_column": edge["source_column"].lower(), "expression": expression}


def _state(asset: str, outcome: Outcome, before: State, spelt: dict[str, str], job: str | None) -> State:
    def named(column: str | None) -> str | None:
        return column and spelt.get(column.lower(), column)

    links = edges_into(asset, outcome.links or frozenset()).values()
    rows = [_comparable(link._asdict() | {"job": job, "target_column": named(link.target_column)}) for link in links]
    columns = [named(column) for column in outcome.columns] or before.columns
    schema = {"type": "", "columns": columns, "altered_from": None}
    return State(schema, [r for r in rows if not r["source_column"]], [r for r in rows if r["source_column"]])


def _of_the_text(running: list[str], proposed: str, found: list[Change]) -> Iterator[Change]:
    """What edges do not show, such as an outer join that became an inner one."""
    candidates = [query_in(bare_words(statement)) for statement in proposed.split(";") if statement.strip()]
    added = [change.column for change in found if change.column and change.action == "added"]
    is_explained = any(change.breaking for change in found)
    differing = [old for text in running if (old := query_in(bare_words(text))) not in candidates]
    for old in differing if candidates else ():
        new = max(candidates, key=lambda words: len({*words} & {*old}) - len({*words} ^ {*old}))
        before, after = joined(old), joined(new)
        if choice_of_rows(old) != choice_of_rows(new) or not (is_explained or only_adds(before, after, added)):
            yield Change(None, "logic", "changed", "statement changed", True, *excerpts(before, after))
            return
    if not found and not differing:
        yield Change(None, "logic", "changed", _SAME if "?" in proposed else "the same as what runs", False)
