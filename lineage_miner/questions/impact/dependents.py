"""What depends on a table's definition and not only on its values: its writers, and whoever selects its columns."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

from lineage_miner.core.dialects import Syntax
from lineage_miner.core.fields import path_of
from lineage_miner.core.model import SQL_CODE, STAR
from lineage_miner.core.schedule import LONGEST_PERIOD_DAYS
from lineage_miner.graph.coverage import end_of_logs
from lineage_miner.graph.edges import grouped, valid_at
from lineage_miner.graph.edits import edits
from lineage_miner.graph.fields import Fields, column_of
from lineage_miner.graph.names import Node
from lineage_miner.graph.runs import FILLING, runs_at
from lineage_miner.graph.schemas import own_columns
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.graph.walk import Hop, Row
from lineage_miner.parse.plans.outline import is_plan, outline_of
from lineage_miner.parse.sql.comparison import bare_words
from lineage_miner.questions.impact.new_columns import upset_by
from lineage_miner.questions.impact.objects import VIEWS, Dependent, Objects, Parent
from lineage_miner.questions.impact.plan_writers import ran_once, would_fail
from lineage_miner.questions.impact.usage import (
    UNKNOWN,
    Alteration,
    Statement,
    Usage,
    column_names,
    reading,
    statements,
)
from lineage_miner.store.selections import Among, Between, Condition, during

if TYPE_CHECKING:
    from lineage_miner.questions.impact.dry_run import Script

_STILL_RUNNING = timedelta(LONGEST_PERIOD_DAYS)
_WRITE_FOR_OTHERS = ("routine", "trigger", "rule", "view", "foreign_key", "partition", "child")
"""The kinds of object through which a statement writes a table that it does not name."""
_BY_POSITION = {"union", "intersect", "except", "minus"}
_STAR_MODIFIER = re.compile(r"\*\s*(?:exclude|except|replace)\s*(\([^()]*\)|\S+)", re.IGNORECASE)
_COMING = ("added", "required")


class Written(NamedTuple):
    job: str
    statement: Statement
    appends: bool
    made_by: str = ""
    """For a plan, its application."""
    replaced: tuple[str, ...] = ()
    """For a plan, those whose place it has taken."""


class Successors:
    """Which of today's jobs a proposal drops or rewrites, which may fix what it would otherwise break."""

    def __init__(self, changes: Iterable[tuple[Script, Row]], judged: Collection[str] = ()) -> None:
        """`judged` are the jobs whose new code is checked elsewhere, as a dbt project's is."""
        self.judged = judged
        self._gone: set[str] = set()
        self._scripts: dict[tuple[str, str | None], Script] = {}
        """By asset and job. There is no job where no log shows the asset being written."""
        self.fixed: set[str | None] = set(judged)
        """The jobs whose reads of today no longer count."""
        for script, change in changes:
            asset, job = change["asset"], change["job"]
            outcome = script.outcomes[asset]
            if outcome.is_gone:
                self._gone.add(asset)
            elif outcome.links and (job or (outcome.is_rebuilt and change["kind"] == "logic")):
                self._scripts[asset, job] = script
            if outcome.is_gone or (outcome.is_rebuilt and outcome.links):
                self.fixed.add(job)

    def of(self, asset: str, job: str | None) -> Script | None:
        """The script that replaces a job's statements for an asset."""
        return self._scripts.get((asset, job))

    def ends(self, asset: str, job: str | None) -> bool:
        return asset in self._gone or job in self.judged or self.of(asset, job) is not None

    def still_uses(self, near: Node, hop: Hop, far: Node) -> bool:
        script = self.of(far.asset, None if hop.method == SQL_CODE else hop.job)
        if script is None or not script.outcomes[far.asset].is_rebuilt:
            return far.asset not in self._gone
        links = script.outcomes[far.asset].links or ()
        used = {script.folded(link.source_column or "") for link in links if link.source == near.asset}
        return bool(used) and (near.column in (None, STAR) or bool(used & {STAR, script.folded(near.column or "")}))


def running_statements(snapshot: Snapshot, asset: str, actions: Collection[str] = FILLING) -> list[Written]:
    """The statements that still write an asset: those of edges that are not dormant, and the recent ones.

    Of a named job, only those of its last day count as recent.
    """
    store, moment = snapshot.store, snapshot.moment
    end = end_of_logs(store, moment)
    into = Among("target", [asset])
    edges = valid_at(store.select("edges", where=[into]), moment).to_pylist()
    due_again = {edge["shape_id"] for edge in edges if edge["dormant_from"] and edge["dormant_from"] > end}
    where = [into, Among("action", actions), *during(None, moment)]
    runs = store.totals("runs", ["job", "shape_id", "action"], {"at": "max"}, where).to_pylist()
    runs = [run for run in runs if run["shape_id"] is not None]  # a commit that no log has is a doubt of its own
    last_day = {job: max(run["at"] for run in own).date() for job, own in grouped(runs, "job").items()}
    running = [
        run
        for run in runs
        if run["shape_id"] in due_again
        or (run["at"] >= end - _STILL_RUNNING and (run["job"] == asset or run["at"].date() == last_day[run["job"]]))
    ]
    known = statements(store, {run["shape_id"] for run in running})
    written = [Written(run["job"], known.get(run["shape_id"], UNKNOWN), run["action"] == "add") for run in running]
    if any(is_plan(each.statement.text) for each in written):
        written = [*_with_applications(snapshot, asset, written, [run["at"] for run in running])]
    return sorted(written, key=lambda each: (each.job, each.statement.text))


def _with_applications(
    snapshot: Snapshot, asset: str, written: list[Written], lasts: list[datetime]
) -> Iterator[Written]:
    """Some statements, less each plan that another has replaced since its last run, or that was run once."""
    where: list[Condition] = [Among("target", [asset]), Between("noticed_at", None, snapshot.moment)]
    replaced = edits(snapshot.store, snapshot.store.select("job_changes", where=where).to_pylist())[asset]
    runs = runs_at(snapshot.store, {(asset, at) for at in lasts})
    for each, last in zip(written, lasts, strict=True):
        text = each.statement.text
        if not is_plan(text):
            yield each
        elif not (any(edit.before == text and edit.at > last for edit in replaced) or ran_once(snapshot, text, last)):
            former = tuple(edit.before for edit in replaced if edit.is_same_job and is_plan(edit.before))
            yield each._replace(made_by=runs.get((asset, last), {}).get("application") or "", replaced=former)


def _redefines(statement: Statement) -> bool:
    """Whether a write gives its table the columns that its query has."""
    if is_plan(statement.text):
        plan = outline_of(statement.text)
        return plan.verb == "create" or "redefines" in plan.words("writer")
    return bare_words(statement.text)[:1] == ["create"] and _BY_POSITION.isdisjoint(bare_words(statement.text))


class KnockOn:
    """Follows changes of definitions to the jobs that would fail: writers, and those that select `*`."""

    def __init__(self, snapshot: Snapshot, successors: Successors, objects: Objects) -> None:
        self._snapshot, self._successors, self._objects = snapshot, successors, objects
        self._running = cache(partial(running_statements, snapshot))
        self.vanishing: set[Node] = set()
        """The copies of removed columns that a `select *` makes, and would stop making without a word."""
        self.failing: list[tuple[Node, Hop]] = []
        """Each change, with an edge to the table whose job it would make fail."""
        self.doubts: list[str] = []

    def follow(self, node: Node, alteration: Alteration) -> bool:
        """Whether a job would fail, or may."""
        known = len(self.failing), len(self.doubts)
        for job, fails in self._writers(node, alteration):
            if fails is True:
                self.failing.append((node, Hop(node.asset, job=job)))
            elif fails is not False:
                writer = "a job with no name" if job == node.asset else job
                doubt = f"{writer} writes {node.asset}; the logs do not show whether it still could"
                self.doubts.append(f"{doubt}. {fails}." if fails else doubt)
        if node.column and alteration in ("dropped", "renamed"):
            excluders = sorted(set(self._excluders(node)))
            self.doubts += (f"{name} leaves {node} out of a `*` by name, and may fail without it" for name in excluders)
        if node.column and alteration in _COMING:
            self._with_new_column(node)
        if column_of(self._snapshot, node)[0] != node:
            self._through_copies(node)
        elif node.column and alteration != "restricted":
            self._through_stars(node, alteration)
        return known != (len(self.failing), len(self.doubts))

    def _with_new_column(self, node: Node) -> None:
        for name, is_sure, target in upset_by(self._snapshot, self._objects, node):
            if (
                name in self._successors.fixed
                or name in self._successors.judged
                or (target and self._successors.ends(target, name))
            ):
                continue
            if is_sure:
                is_view = target == name and self._snapshot.type(name) in VIEWS
                self.failing.append((node, Hop(target or "", job=None if is_view else name)))
            else:
                self.doubts.append(f"{name} uses the bare name {node.column}, which could then mean {node}")

    def follow_objects(self, dependents: Iterable[Dependent], parents: Mapping[str, Parent]) -> None:
        """Add the writers of each table whose trigger or the like breaks, or that loses a partition."""
        for cause, kind, _, table, effect in dependents:
            if table and effect == "breaks" and kind not in (*VIEWS, "publication"):
                jobs = {
                    written.job for written in self._running(table) if not self._successors.ends(table, written.job)
                }
                self.failing += ((cause, Hop(table, job=job)) for job in sorted(jobs))
        for asset in (asset for asset, parent in parents.items() if parent.partitions):
            self.follow(Node(asset), "restricted")

    def _writers(self, node: Node, alteration: Alteration) -> Iterator[tuple[str, bool | str | None]]:
        """Each writer, with whether it would fail. A text says what that rests on."""
        is_gone = alteration == "dropped" and node.column is None  # so that even a job's DROP would fail
        for written in self._running(node.asset, (*FILLING, "drop")) if is_gone else self._running(node.asset):
            if written.job in self._successors.judged:
                continue
            script = self._successors.of(node.asset, written.job)
            if script is None and is_plan(text := written.statement.text):
                name = written.made_by if written.made_by and written.job == node.asset else written.job
                yield name, would_fail(text, alteration, node.column, written.replaced)
            elif script is None:
                yield written.job, self._fails(written, node, alteration)
            elif alteration == "required":
                proposed = Usage(self._snapshot, Statement(script.text, script.dialect), node.asset)
                yield written.job, proposed.leaves_out(node.column or "")

    def _fails(self, written: Written, node: Node, alteration: Alteration) -> bool | None:
        """Whether a writer would fail. None if that rests on values, or nothing shows how it writes."""
        usage, objects = Usage(self._snapshot, written.statement, node.asset), self._objects
        keys = {row["dependent"] for row in objects.today(node) if row["kind"] == "key" and alteration == "dropped"}
        column, paths = column_of(self._snapshot, node)
        fails = usage.names_a_key(keys) or usage.fails(alteration, column.column)
        if column != node and not usage.sets(str(column.column), min(paths).rpartition(".")[2]):
            fails = False
        is_plain = usage.is_understood and not usage.calls and (usage.names_it or not written.appends)
        if fails or usage.writes or is_plain:
            return fails
        ways = {row["kind"] for row in objects.today(Node(node.asset))} & {
            *(["routine"] if usage.calls else _WRITE_FOR_OTHERS)
        }
        is_followed = usage.is_understood and ways and all(name.space == "routine" for name in usage.calls)
        if is_followed and alteration in ("dropped", "renamed"):
            return any(row["kind"] in ways for row in objects.on(node, "breaks"))
        return (alteration == "dropped" and node.column is None and written.appends) or None

    def _through_stars(self, node: Node, alteration: Alteration) -> None:
        waiting, followed = [node], {node}
        while waiting:
            source = waiting.pop()
            for hop, statement in self._stars(source):
                copy, words, is_new = Node(hop.far, source.column), bare_words(statement.text), alteration in _COMING
                is_view = self._snapshot.type(hop.far) == "view"
                if words[0] != "create" or self._shifts(statement, source, alteration):
                    self.failing.append((source, hop))
                elif is_view and is_new and statement.dialect.new_columns_break_views:
                    self.doubts.append(f"the view {hop.far} takes all of {source.asset}, and may need making again")
                elif copy not in followed and (not is_view or (is_new and self._gains_columns(hop.far, statement))):
                    followed.add(copy)
                    waiting.append(copy)
                    if is_new:
                        self._with_new_column(copy)
                    else:
                        self.vanishing.add(copy)

    def _shifts(self, statement: Statement, node: Node, alteration: Alteration) -> bool:
        """Whether a statement that takes a column by `*` pairs it with another by position, as a UNION does."""
        if _BY_POSITION.isdisjoint(bare_words(statement.text)) or alteration == "renamed":
            return False
        return Usage(self._snapshot, statement, node.asset).may_not_fit(str(node.column))

    def _gains_columns(self, view: str, statement: Statement) -> bool:
        return statement.dialect.has(Syntax.VIEWS_GAIN_COLUMNS) or bool(self._objects.remade([view]))

    def _through_copies(self, field: Node) -> None:
        """Follow a field to the tables that are made anew from all of its struct, and so would lose it too."""
        store, waiting = self._snapshot.store, [field]
        for source in waiting:  # it grows meanwhile
            fields = Fields(self._snapshot, [source])
            column = fields.column(source)
            where = [Among("source", [column.asset]), Among("source_column", [column.column, STAR])]
            edges = valid_at(store.select("column_edges", where=where), self._snapshot.moment).to_pylist()
            for edge in (edge for edge in edges if self._is_made_anew(edge["target"])):
                far = Node(edge["target"], column.column if edge["target_column"] == STAR else edge["target_column"])
                paths = fields.carried(column, Hop(far.asset, how=edge["how"], fields=edge["fields"]), far)
                is_named = fields.is_named(column, Hop(far.asset, fields=edge["fields"]))
                copies = {Node(far.asset, path_of(str(far.column), path)) for path in paths if path and not is_named}
                waiting += sorted(copies - self.vanishing)
                self.vanishing |= copies

    def _is_made_anew(self, table: str) -> bool:
        running = self._running(table)
        return (
            self._snapshot.type(table) == "table"
            and bool(running)
            and all(_redefines(each.statement) for each in running)
        )

    def _stars(self, node: Node) -> Iterator[tuple[Hop, Statement]]:
        """The edges whose statement takes all the columns of its asset, and does not name this one."""
        store, moment = self._snapshot.store, self._snapshot.moment
        edges = valid_at(store.select("column_edges", where=[Among("source", [node.asset])]), moment).to_pylist()
        columns = set(own_columns(store, node.asset, moment)) or {STAR}
        known = statements(store, {edge["shape_id"] for edge in edges})
        for target, into in grouped(edges, "target").items():
            for shape_id, own in grouped(into, "shape_id").items():
                statement = known.get(shape_id, UNKNOWN)
                copied = {edge["source_column"] for edge in own if edge["how"] == "copy"}
                is_unnamed = STAR in statement.text and str(node.column) not in column_names(*statement)
                takes_all = columns <= copied or {node.column, STAR} & copied
                if is_unnamed and takes_all and not self._successors.ends(target, own[0]["job"]):
                    yield Hop(target, job=own[0]["job"]), statement

    def _excluders(self, node: Node) -> Iterator[str]:
        """The consumers with a `* EXCLUDE` of the column, which does not read it and yet may need it to be there."""
        for consumer, own in reading(self._snapshot, node.asset).items():
            lists = (column_names(" ".join(_STAR_MODIFIER.findall(text)), dialect) for text, dialect in own)
            if consumer not in self._successors.fixed and any(node.column in names for names in lists):
                yield consumer
