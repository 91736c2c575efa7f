"""How what some SQL would leave of an asset differs from what runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from lineage_miner.core.dialects import DIALECTS, SPARK_PLAN
from lineage_miner.core.model import CATALOG, DIRECT, STAR
from lineage_miner.engine.changes import edges_into, sources_of
from lineage_miner.graph.casts import only_widens
from lineage_miner.graph.changes import Change, State, compare, retyped
from lineage_miner.graph.coverage import statement_texts
from lineage_miner.graph.edges import is_standing, valid_at
from lineage_miner.graph.names import Node
from lineage_miner.graph.runs import FILLING, runs
from lineage_miner.graph.schemas import own_columns, schema
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.graph.walk import Row
from lineage_miner.parse.digests import Digested
from lineage_miner.parse.query_parts import Edit, Query
from lineage_miner.parse.sql.comparison import (
    bare_words,
    excerpts,
    frame_of,
    joined,
    only_adds,
    plainly,
    query_in,
    told_apart,
)
from lineage_miner.questions.impact.dependents import running_statements
from lineage_miner.questions.impact.dry_run import Script
from lineage_miner.questions.impact.literals import literal_changes
from lineage_miner.questions.impact.outcomes import Outcome
from lineage_miner.questions.impact.reach import SAME
from lineage_miner.store.selections import Among, during

_WRITES = ("delete", "insert", "merge", "truncate", "update")


def differences(snapshot: Snapshot, asset: str, outcome: Outcome, script: Script) -> Iterator[Change]:
    store, moment = snapshot.store, snapshot.moment
    edges, column_edges = (
        [edge for edge in valid_at(rows, moment).to_pylist() if not is_standing(edge, snapshot.type(asset))]
        for rows in (store.select(table, where=[Among("target", [asset])]) for table in ("edges", "column_edges"))
    )
    sources = set(sources_of(outcome.links or frozenset()))
    # Several jobs may write one table. The code is taken for a new version of the one that reads the same.
    alike = Counter(edge["job"] for edge in edges if edge["source"] in sources or outcome.is_rebuilt or outcome.is_gone)
    job = min(
        alike, key=lambda job: (-sum(e["source"] in sources for e in edges if e["job"] == job), job), default=None
    )
    columns = own_columns(store, asset, moment) or [STAR]
    known = {*columns, *(edge["target_column"] or "" for edge in column_edges)}
    named = partial(script.spelling, known=known)
    if outcome.note:
        yield Change(None, "schema", "removed" if outcome.is_gone else "changed", outcome.note, True, job=job)
    yield from _alterations(
        outcome, named, {row["column"]: row["data_type"] for row in schema(store, Node(asset), moment)}
    )
    if outcome.links is None:
        return
    if not outcome.links or job is None:
        words = "written" if not outcome.is_rebuilt else "rebuilt" if outcome.links or outcome.columns else "emptied"
        yield Change(None, "logic", "changed", f"{words} by a statement that does not run today", True, job=job)
    own = [[_comparable(edge, script) for edge in each if edge["job"] == job] for each in (edges, column_edges)]
    before = State({"type": "", "columns": columns}, *own)
    after = _state(asset, script, before, named, job)
    if is_of_a_plan := bool(before.edges) and all(edge["method"] == SPARK_PLAN.name for edge in before.edges):
        before, after = _without_expressions(before), _without_expressions(after)
    found = [change._replace(job=job) for change in compare(before, after) if (job and outcome.links) or change.column]
    yield from found
    if job and outcome.links and all(edge["method"] == CATALOG for edge in edges):
        script.doubts.append(f"no log has the statement that made {asset}, so only its edges could be compared")
    elif job and outcome.links:
        if script.says_how_it_writes and outcome.is_rebuilt != _rebuilds(snapshot, asset, job):
            words = (
                "now replaces the rows that it added to"
                if outcome.is_rebuilt
                else "now adds to the rows that it replaced"
            )
            yield Change(None, "logic", "changed", words, True, job=job)
            return
        if is_of_a_plan:
            script.doubts.append(f"{asset} is written by a Spark plan, so only its columns' sources could be compared")
            return
        running = statement_texts(store, _running(snapshot, asset, job, before.edges))
        lately = [bare_words(each.statement.text) for each in running_statements(snapshot, asset) if each.job == job]
        of_the_text = list(_of_the_text(asset, list(running.values()), lately, script.text, found))
        of_literals, doubts = literal_changes(snapshot, asset, job, script)
        script.doubts += doubts
        yield from (change._replace(job=job) for change in (*of_the_text, *of_literals))
        if not (found or of_the_text or of_literals):
            words = "not known whether its literals are those that run" if doubts else SAME
            yield Change(None, "logic", "changed", words, False, job=job)


def _without_expressions(state: State) -> State:
    """A state less what a plan spells in its own way: expressions, the casts that Spark adds, and where it filters."""
    bare = {"expression": None, "masked": False}
    edges = [edge | bare | {"how": "copy" if edge["how"] in DIRECT else "filter"} for edge in state.column_edges]
    return state._replace(column_edges=edges)


def _rebuilds(snapshot: Snapshot, asset: str, job: str) -> bool:
    """Whether the job cleared the table on the last day on which it wrote it."""
    where = [Among("target", [asset]), Among("job", [job]), *during(None, snapshot.moment)]
    last = {
        run["action"]: run["day"]
        for run in snapshot.store.totals("runs", ["action"], {"day": "max"}, where).to_pylist()
    }
    return any(action != "add" and day == max(last.values()) for action, day in last.items() if action in FILLING)


def _running(snapshot: Snapshot, asset: str, job: str, edges: list[Row]) -> set[int | None]:
    """The shapes that a job ran then. An edge keeps that of its last run, which may have come later."""
    moment = snapshot.moment
    if moment is None or all(edge["last_seen"] <= moment for edge in edges):
        return {edge["shape_id"] for edge in edges}
    earlier = runs(snapshot.store, [asset], min(edge["valid_from"] for edge in edges), moment)
    return {run["shape_id"] for run in [run for run in earlier if run["job"] == job and run["action"] in FILLING][-1:]}


def _alterations(outcome: Outcome, named: Callable[[str], str], types: dict[str, str | None]) -> Iterator[Change]:
    for old, new in dict.fromkeys(outcome.alterations):
        if old == new and new in outcome.added:
            continue
        if not old:
            words = "column added" + ", NOT NULL and with no default" * (new in outcome.required)
            yield Change(new, "schema", "added", words, False)
        elif old == new and (was := types.get(named(old))) and was != (now := outcome.types.get(new, was)):
            yield retyped(named(old), was, now)
        elif old == new:
            yield Change(named(old), "schema", "changed", "column redefined", True)
        else:
            yield Change(named(old), "schema", "removed", f"column renamed to {new}" if new else "column dropped", True)
    for column in sorted(outcome.not_null - outcome.added):
        yield Change(named(column), "schema", "changed", "column made NOT NULL", False)
    if outcome.gains_constraint:
        yield Change(None, "schema", "changed", "constraint added", False)


def _comparable(edge: Row, script: Script) -> Row:
    """An edge without aliases and, in most dialects, letter case, which are matters of taste."""
    if not edge.get("source_column"):
        return edge
    expression = edge["expression"] and plainly(edge["expression"])
    return edge | {"source_column": script.folded(edge["source_column"]), "expression": expression}


def _state(asset: str, script: Script, before: State, named: Callable[[str], str], job: str | None) -> State:
    outcome = script.outcomes[asset]
    rows = [
        _comparable(link._asdict(), script)
        | {"job": job, "target_column": link.target_column and named(link.target_column)}
        for link in edges_into(asset, outcome.links or frozenset()).values()
    ]
    columns = [named(column) for column in outcome.columns] or before.columns
    schema = {"type": "", "columns": columns, "altered_from": None}
    return State(schema, [r for r in rows if not r["source_column"]], [r for r in rows if r["source_column"]])


def _of_the_text(
    asset: str, running: list[str], lately: list[list[str]], proposed: str, found: list[Change]
) -> Iterator[Change]:
    """What edges do not show, such as an outer join that became an inner one."""
    statements = [bare_words(statement) for statement in proposed.split(";") if statement.strip()]
    if any(change.breaking and change.column is None for change in found) or not statements:
        return
    added = [change.column for change in found if change.column and change.action == "added"]
    is_explained, known = any(change.breaking for change in found), [*map(query_in, lately)]
    for old in (query_in(bare_words(text)) for text in running):
        new = max(
            map(query_in, statements), key=lambda words: (words == old, len({*words} & {*old}) - len({*words} ^ {*old}))
        )
        before, after = joined(old), joined(new)
        is_alike = frame_of(old) == frame_of(new) and _is_among(told_apart(old), told_apart(new))
        is_shown = is_explained and is_alike and not _hides_an_edit(before, after, found)
        is_harmless = only_widens(before, after) or is_shown or (is_alike and only_adds(before, after, added))
        if old != new and not is_harmless:
            yield Change(None, "logic", "changed", "statement changed", True, *excerpts(before, after))
            return
        known.append(new)
    for words in statements:
        if words[0] in _WRITES and bare_words(asset)[-1] in words[:4] and query_in(words) not in known:
            yield Change(None, "logic", "changed", "statement added", True, after=joined(words))
            return


def _hides_an_edit(before: str, after: str, found: list[Change]) -> bool:
    """Whether an inner SELECT computes a column differently, and no change is named after it.

    An edge keeps only the outermost expression on its way.
    """
    edit = Edit(*(Query(Digested(text, DIALECTS["ansi"], None)) for text in (before, after)))
    told = {str(change.column).lower() for change in found}
    shown = " ".join(change.after or "" for change in found)
    return any(
        new.select not in edit.new.outermost and new.name not in told and edit.new.text_of(new) not in shown
        for _, new in edit.pairs()
    )


def _is_among(some: list[str], more: list[str]) -> bool:
    """Whether all of some words are among the others, in their order."""
    rest = iter(more)
    return all(word in rest for word in some)
