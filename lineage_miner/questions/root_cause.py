"""`root-cause`: what changed upstream of a wrong table or column, the likeliest cause first."""

from __future__ import annotations

import heapq
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from datetime import date, datetime, time, timedelta, timezone
from functools import cache
from itertools import pairwise
from statistics import median_low
from typing import Literal, NamedTuple, TypedDict

from lineage_miner.core.errors import ConfigError
from lineage_miner.core.model import CATALOG, DAY, HOUR, STAR, micros
from lineage_miner.core.schedule import LONGEST_PERIOD_DAYS, RECENT_RUNS, WEEK, ScheduleEstimate, is_same_time
from lineage_miner.graph.casts import CAST, types_cast_to
from lineage_miner.graph.column_types import keeps_cast_values
from lineage_miner.graph.coverage import days_without_logs, readable, statement_texts
from lineage_miner.graph.edges import grouped
from lineage_miner.graph.edits import are_alike, what_is_uncompared
from lineage_miner.graph.literals import Literals, literals_of, what_is_unseen
from lineage_miner.graph.names import Node
from lineage_miner.graph.runs import FILLING, checks, failed_runs, runs, without_bare_creations
from lineage_miner.graph.schemas import schema
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.graph.times import Moment, minute, span, start_of
from lineage_miner.graph.walk import Hop, Row, path_to
from lineage_miner.parse.sql.comparison import (
    bare_words,
    choice_of_rows,
    conjuncts,
    excerpts,
    operations,
    query_in,
    told_apart,
)
from lineage_miner.questions.history import histories
from lineage_miner.store.selections import Among

Kind = Literal[
    "logic", "source", "schema", "schedule", "code_version", "failed_run", "missing_run", "late_run", "rows",
    "failed_check", "extra_run", "unusual_write", "gap",
]  # fmt: skip
_ONE_RUN = timedelta(minutes=5)
_RETRY = timedelta(hours=1)
_LEAST_TO_JUDGE_BY = 2
_JUMP = 0.2
_LEAST_ROWS = 5
_LOOK_BACK = timedelta(LONGEST_PERIOD_DAYS)
"""Long enough to learn what is usual, and to see the changes that took a monthly job to arrive."""
_ONE_LOAD = timedelta(hours=1)
_WEIGHTS = {"logic": 0.9, "source": 0.9, "schema": 0.85, "schedule": 0.4}
_WARM_UP = timedelta(1)
"""On the first day that is looked at, every statement is new."""
_UNUSUAL, _MAY_BE_HARMLESS = 0.7, 0.45
_HARMLESS, _GAP, _PROBABLY_ELSEWHERE, _OVERTAKEN = 0.1, 0.15, 0.3, 0.75
_BESIDE_THE_PATH, _OFF_THE_PATH, _NOT_ARRIVED = 0.8, 0.15, 0.25
_EXPLAINED, _MAY_BE_EXPLAINED = 0.5, 0.85
_ABSENCES = ("failed_run", "missing_run", "late_run")
_SYMPTOMS = (*_ABSENCES, "rows", "failed_check")
_HOLD_MOST = {"bigint", "text", "string", "character varying", "numeric", "double", "double precision"}
_CAN_EXPLAIN = 0.5


class Cause(TypedDict):
    """Something that happened upstream, with its score and the way by which it reached the wrong asset."""

    asset: str
    change: str
    at: datetime
    kind: Kind
    job: str | None
    column: str | None
    before: str | None
    after: str | None
    score: float
    depth: int
    arrived_at: datetime | None
    notes: list[str]
    path: list[str]


class Causes(NamedTuple):
    rows: list[Cause]
    gaps: list[Row]
    unseen: str | None
    """What is to be said of literals that cannot be compared."""


class _Suspect(NamedTuple):
    asset: str
    at: datetime
    kind: Kind
    change: str
    weight: float
    """How likely such a thing is to be the cause, before its place in the graph is considered."""
    job: str | None = None
    column: str | None = None
    before: str | None = None
    after: str | None = None
    until: datetime | None = None
    """For an absence, when it ended. It needs no later run to carry it downstream."""


def root_cause(snapshot: Snapshot, name: str, last_right: Moment) -> Causes:
    """What changed upstream of a table or column since it was last right, the likeliest cause first."""
    wrong, since = snapshot.find(name), start_of(last_right)
    if since is None:
        raise ConfigError("Give the time at which it was last right.")
    logs_until = snapshot.store.published["logs_until"] or since
    until = min(snapshot.moment or logs_until, logs_until)
    if since > until:
        end = "--as-of" if until < logs_until else "the end of the logs"
        raise ConfigError(f"--since is after {end}, {minute(until)}. Give a time at which it was still right.")
    start = max(since, datetime.min.replace(tzinfo=timezone.utc) + _LOOK_BACK) - _LOOK_BACK
    cone = _Cone(snapshot, wrong, since, start)
    gaps = [gap for gap in snapshot.doubts.about(cone.assets, columns=True, reads=False) if _is_recent(gap, since)]
    literals = literals_of(snapshot.store, cone.assets, snapshot.moment)
    edits = list(_changes(snapshot, cone, start, literals))
    found = [
        *edits,
        *_unusual_writes(snapshot, cone, edits, start),
        *_of_runs(snapshot, cone, start, until),
        *_of_gaps(snapshot, gaps, since),
    ]
    rows = [row for suspect in sorted(found, key=lambda s: s.at) if (row := _judged(suspect, cone, since))]
    _discount_consequences(rows, cone)
    rows.sort(key=lambda row: (-row["score"], row["at"], -row["depth"], row["asset"], row["column"] or ""))
    unseen = what_is_unseen(literals.values(), since), what_is_uncompared(snapshot.store, cone.assets, since, until)
    return Causes(rows, gaps, " ".join(filter(None, unseen)) or None)


class _Cone:
    """All that fed a wrong table or column since it was right, and when each part of that was written."""

    def __init__(self, snapshot: Snapshot, wrong: Node, since: datetime, start: datetime) -> None:
        self._snapshot, self.wrong = snapshot, wrong
        tracer, store, moment = snapshot.tracer_of_the_past, snapshot.store, snapshot.moment

        def was_valid(near: Node, hop: Hop, far: Node) -> bool:
            return hop.valid_to is None or hop.valid_to >= since

        self.reached = tracer.reach([Node(wrong.asset)], "upstream", passes=was_valid)
        nodes = [Node(wrong.asset), *self.reached]
        self.assets = {node.asset for node in nodes}
        self._feeds: dict[str, set[str]] = defaultdict(set)
        self._by_definition: set[tuple[str, str]] = set()
        hops = tracer.hops(nodes, "upstream")
        for node in nodes:
            for hop in (hop for hop in hops[node] if was_valid(node, hop, node)):
                self._feeds[hop.far].add(node.asset)
                self._by_definition.update([(hop.far, node.asset)] if hop.method == CATALOG else ())
        first = Node(wrong.asset, wrong.column or STAR)
        self._columns = {first, *tracer.reach([first], "upstream", passes=was_valid)}
        self.runs = [run for run in runs(store, self.assets, start, moment) if run["action"] in FILLING]
        self.failed = grouped(failed_runs(store, self.runs, start, moment), "target")
        self._written = {asset: [run["at"] for run in each] for asset, each in grouped(self.runs, "target").items()}
        exports = sorted(store.totals("catalog_exports", ["exported_at"], {})["exported_at"].to_pylist())
        self.export_before = {at: exports[max(0, bisect_left(exports, at - _ONE_LOAD) - 1)] for at in exports}
        self.arrivals, self._below = cache(self._arrivals), cache(self._all_below)

    def uses(self, asset: str, column: str | None) -> bool:
        return column in (None, STAR) or not self._columns.isdisjoint([Node(asset, column), Node(asset, STAR)])

    def uses_inputs_of(self, asset: str, column: str) -> bool:
        """Whether what is used of the asset shares an input with the column. One CTE may then compute both."""
        node = Node(asset, column)
        hops = self._snapshot.tracer_of_the_past.hops([node], "upstream")[node]
        return any(self.uses(hop.far, hop.far_column) for hop in hops if hop.near_column == column)

    def is_above(self, asset: str, other: str) -> bool:
        return other in self._below(asset)

    def overtook(self, asset: str, start: datetime, end: datetime) -> bool:
        """Whether something was built from the asset between two times."""
        return any(start <= at < end for child in self._feeds[asset] for at in self._written.get(child, ()))

    def ran_well_with(self, edited: str, since: datetime, asset: str, until: datetime) -> bool:
        """Whether an asset that is no longer written had its last run with an edit already in force."""
        arrived = self.arrivals(edited, since).get(asset, until)
        return any(arrived <= last < until - _ONE_LOAD for last in self._written.get(asset, [])[-1:])

    def is_around_a_failure(self, asset: str, at: datetime, leeway: timedelta) -> bool:
        """Whether a run of the asset failed then, or was the first to make up for one that had."""
        earlier = [written for written in self._written.get(asset, ()) if written < at - leeway]
        return any(max(earlier, default=at) - leeway <= run["at"] <= at + leeway for run in self.failed[asset])

    def next_failure_below(self, asset: str, at: datetime) -> datetime | None:
        return min(
            (run["at"] for below in self._below(asset) for run in self.failed[below] if run["at"] >= at), default=None
        )

    def _arrivals(self, asset: str, at: datetime) -> dict[str, datetime]:
        """When something that happened to an asset first reached each of those below it."""
        arrived: dict[str, datetime] = {}
        waiting = [(at, asset)]
        while waiting:
            at, asset = heapq.heappop(waiting)
            if asset not in arrived:
                arrived[asset] = at
                for child in self._feeds[asset]:
                    written = self._written.get(child, [])
                    is_live = (asset, child) in self._by_definition or self._is_live(child)
                    for then in [at] if is_live else written[bisect_left(written, at) :][:1]:
                        heapq.heappush(waiting, (then, child))
        return arrived

    def _is_live(self, asset: str) -> bool:
        """Whether an asset shows a change at once, as a view does. What no log shows being written is taken to."""
        edges = self._snapshot.tracer_of_the_past.hops([Node(asset)], "upstream")[Node(asset)]
        return self._snapshot.type(asset) == "view" or all(hop.valid_from is None for hop in edges)

    def _all_below(self, asset: str) -> set[str]:
        seen, waiting = {asset}, [asset]
        while waiting:
            further = self._feeds[waiting.pop()] - seen
            seen |= further
            waiting += further
        return seen


def _changes(snapshot: Snapshot, cone: _Cone, start: datetime, literals: dict[str, Literals]) -> Iterator[_Suspect]:
    for rows in histories(snapshot.store, [*map(Node, sorted(cone.assets))], snapshot.moment, literals).values():
        # An asset's first filling changes nothing, and `_timing` sees missing runs sooner.
        changes = [
            row
            for row in rows
            if row["at"] and row["at"] >= start
            if row["breaking"] or row["column"]
            if row["kind"] != "schedule" or row["action"] == "changed"
            if not _is_only_respelt(row)
        ]
        for row in changes:
            before, after, weight = row["before"], row["after"], _weight(snapshot, row)
            if row["kind"] == "source" and cone.is_around_a_failure(row["asset"], row["at"], _ONE_LOAD):
                weight = _PROBABLY_ELSEWHERE  # a table that is emptied first loses its sources when its load fails
            if row["change"] == "statement changed":
                near = [c for c in changes if c is not row and c["breaking"] and abs(c["at"] - row["at"]) <= _ONE_LOAD]
                if near and choice_of_rows(bare_words(before or "")) == choice_of_rows(bare_words(after or "")):
                    if any(
                        _relevance(cone, c["asset"], c["column"], c["change"], c["before"]) > _OFF_THE_PATH
                        for c in near
                    ):
                        continue  # the others say how
                    weight = min(weight, _PROBABLY_ELSEWHERE)
                before, after = excerpts(before, after) if before and after else (before, after)
            elif row["column"] is None and before and after:
                before, after = _unshared(row["before"], row["after"]), _unshared(row["after"], row["before"])
            yield _Suspect(
                row["asset"], row["at"], row["kind"], row["change"], weight, row["job"], row["column"], before, after
            )


def _weight(snapshot: Snapshot, change: Row) -> float:
    before, after = change["before"] or "", change["after"] or ""
    if not change["breaking"]:
        return _HARMLESS
    if change["change"] == "statement changed":
        is_rearranged = before and operations(query_in(bare_words(before))) == operations(query_in(bare_words(after)))
        if is_rearranged and told_apart(bare_words(before)) == told_apart(bare_words(after)):
            return _MAY_BE_HARMLESS
    if change["change"].startswith(f"{CAST} widened"):  # it only rounds less
        return _MAY_BE_HARMLESS
    if change["change"].endswith((f"{CAST} added", f"{CAST} removed")):
        return _weight_of_a_cast(snapshot, change)
    return _WEIGHTS[change["kind"]]


def _weight_of_a_cast(snapshot: Snapshot, change: Row) -> float:
    """That of casts which are new or gone. One does no harm if its type holds all that its column can."""
    before, after = change["before"], change["after"]
    old, new = Counter(types_cast_to(before)), Counter(types_cast_to(after))
    types = {*(old - new), *(new - old)}
    if "numeric" in types and change["application"]:  # a plan's shape does not show the scale
        return _WEIGHTS["logic"]
    asset, _, column = (after if old else before).rpartition(".")
    known = schema(snapshot.store, Node(asset, column), change["at"]) if snapshot.type(asset) else []
    if given := next((row["data_type"] for row in known), None):
        return _HARMLESS if all(keeps_cast_values(given, each) for each in types) else _WEIGHTS["logic"]
    return _MAY_BE_HARMLESS if types and types <= _HOLD_MOST else _WEIGHTS["logic"]


def _is_only_respelt(change: Row) -> bool:
    before, after = change["before"], change["after"]
    if change["kind"] != "logic" or not (before and after):
        return False
    if change["change"] == "statement changed":
        return bare_words(before) == bare_words(after)
    old, new = ({tuple(conjuncts(part)) for part in formula.split("; ")} for formula in (before, after))
    return ";" not in change["change"] and old == new


def _unshared(formula: str, other: str) -> str | None:
    return "; ".join(part for part in formula.split("; ") if part not in other.split("; ")) or None


def _unusual_writes(snapshot: Snapshot, cone: _Cone, edits: list[_Suspect], start: datetime) -> Iterator[_Suspect]:
    """The writes by new statements that the change log does not show, such as a DELETE or rows typed in."""
    judged_from = max(start, snapshot.store.published["logs_from"] or start) + _WARM_UP
    loads = grouped(without_bare_creations(snapshot.store, cone.runs), "target")
    since_loaded = (run for run in cone.runs if not loads[run["target"]] or run["at"] >= loads[run["target"]][0]["at"])
    of_asset = grouped(since_loaded, "target")
    found = [
        run
        for asset, runs_ in of_asset.items()
        for run in _new_statements(runs_, judged_from)
        if not any(edit.asset == asset and abs(edit.at - run["at"]) <= _ONE_LOAD for edit in edits)
    ]
    shapes = {(run["target"], run["shape_id"]) for run in cone.runs}
    written = {run["target"] for run in found}
    texts = statement_texts(snapshot.store, {shape_id for asset, shape_id in shapes if asset in written})
    spellings = Counter((asset, *bare_words(texts[id_])) for asset, id_ in shapes if id_ in texts)
    for run in found:
        text, by = texts.get(run["shape_id"]), f", as {run['account']}" if run["account"] else ""
        alike = {each["shape_id"] for each in of_asset[run["target"]] if each["sources"] == run["sources"]}
        if text and any(are_alike(texts.get(other, ""), text, run["target"]) for other in alike):
            continue
        if spellings[(run["target"], *bare_words(text or ""))] < 2:  # or else it is an old one with new aliases
            words = f"written by a statement that had not written it before{by}"
            yield _Suspect(run["target"], run["at"], "unusual_write", words, _UNUSUAL, run["job"], after=readable(text))


def _of_runs(snapshot: Snapshot, cone: _Cone, start: datetime, until: datetime) -> Iterator[_Suspect]:
    store, no_logs = snapshot.store, days_without_logs(snapshot.store)
    for asset, of_asset in grouped(without_bare_creations(store, cone.runs), "target").items():
        by_job = grouped(of_asset, "job")
        for job, of_job in by_job.items():
            runs_ = _executions(of_job)
            yield from _code_versions(runs_)
            yield from _jumps(runs_)
            yield from _repeats(runs_)
            if snapshot.type(asset) == "view":
                continue
            failures = list(_failure_signals([run for run in cone.failed[asset] if run["job"] == job], of_job, until))
            taken_over = [each[0]["at"] for each in by_job.values() if each[0]["at"] > of_job[-1]["at"]]
            for late in _timing(runs_, min([until, *taken_over]), no_logs):
                if not (late.until and any(failure.until == late.until for failure in failures)):
                    failures.append(late)
            for suspect in failures:
                is_overtaken = cone.overtook(asset, suspect.at, suspect.until or suspect.at)
                yield suspect._replace(weight=max(suspect.weight, _OVERTAKEN)) if is_overtaken else suspect
    yield from _failed_checks(checks(store, cone.assets, start, snapshot.moment))


def _executions(runs: list[Row]) -> list[Row]:
    """The statements of one job on one asset, with those that follow at once taken together."""
    found: list[Row] = []
    for run in runs:
        if found and run["at"] - found[-1]["at"] < _ONE_RUN:
            found[-1]["shapes"].append(run["shape_id"])
            counts = [each["rows_written"] for each in (found[-1], run) if each["rows_written"] is not None]
            found[-1] |= {
                "rows_written": sum(counts) if counts else None,
                "commit": run["commit"] or found[-1]["commit"],
            }
        else:
            found.append(run | {"shapes": [run["shape_id"]]})
    return found


def _failure_signals(failed: list[Row], runs: list[Row], until: datetime) -> Iterator[_Suspect]:
    """One suspect for each series of failures between two good runs."""
    reported: set[datetime] = set()
    for failure in failed:
        at = failure["at"]
        # The next statement of the same run fixes nothing.
        alike = [run["at"] for run in runs if run["shape_id"] == failure["shape_id"]]
        overwrites = failure["shape_id"] is None and all(run["action"] == "replace" for run in runs)  # as in Spark
        later = alike or [run["at"] for run in runs if overwrites or run["at"] - at >= _ONE_RUN]
        fixed = next((then for then in later if then > at), until)
        if fixed not in reported:
            reported.add(fixed)
            is_retried = fixed in later and fixed - at <= _RETRY
            count = sum(at <= other["at"] <= fixed for other in failed)
            words = "run failed" if count == 1 else f"{count} statements failed"
            words += f"; it next succeeded on {minute(fixed)}" if fixed in later else ", and none has succeeded since"
            yield _Suspect(
                failure["target"], at, "failed_run", words, 0.2 if is_retried else 0.8, failure["job"], until=fixed
            )


def _timing(runs: list[Row], until: datetime, no_logs: Collection[date]) -> Iterator[_Suspect]:
    """The runs that came late, twice or not at all, by the schedule of those before them."""
    times, asset, job = [micros(run["at"]) for run in runs], runs[0]["target"], runs[0]["job"]
    estimate, unlogged = (
        ScheduleEstimate(times[0]),
        {micros(datetime.combine(day, time.min, timezone.utc)) // DAY for day in no_logs},
    )
    for last, run in zip(times, [*runs[1:], None], strict=True):
        estimate.observe(last)
        if (leeway := estimate.leeway) is None:
            continue
        end = run["at"] if run else until
        then, period = micros(end), estimate.period
        if run and then - last < period / 2 <= min(estimate.gaps):
            yield _extra_run(run, f"ran again after {span(timedelta(microseconds=then - last))}, out of its turn")
        if (delay := then - estimate.next_due(then, times, unlogged)) > leeway:
            due = end - timedelta(microseconds=delay)
            if run and delay < period - leeway:
                yield _Suspect(asset, due, "late_run", f"ran {span(end - due)} late", 0.35, job, until=end)
            else:
                words = f"the next came on {minute(end)}" if run else "none has come since"
                yield _Suspect(
                    asset, due, "missing_run", f"a run was due and is missing; {words}", 0.75, job, until=end
                )


def _extra_run(run: Row, words: str) -> _Suspect:
    """A run too many. It does harm only if it adds its rows to those that are there."""
    return _Suspect(run["target"], run["at"], "extra_run", words, 0.7 if run["action"] == "add" else 0.15, run["job"])


def _repeats(runs: list[Row]) -> Iterator[_Suspect]:
    """Runs in which a statement ran twice, as a retry makes it, where it used to run once."""
    for earlier, run in pairwise(runs):
        if len(set(earlier["shapes"])) == len(earlier["shapes"]) and len(set(run["shapes"])) < len(run["shapes"]):
            yield _extra_run(run, "ran one of its statements twice")


def _new_statements(runs: list[Row], judged_from: datetime) -> Iterator[Row]:
    """The runs of a statement that is new to an asset whose statements seldom are, such as one typed by hand."""
    seen: set[int | None] = set()
    for count, run in enumerate(runs):
        is_new = run["shape_id"] not in seen and (count > 0 or len(runs) == 1)  # and no new job's first run
        if is_new and run["at"] >= judged_from and len(seen) <= (count + 1) / 2:
            yield run
        seen.add(run["shape_id"])


def _code_versions(runs: list[Row]) -> Iterator[_Suspect]:
    known = [run for run in runs if run["commit"]]
    changes = [(old, new) for old, new in pairwise(known) if old["commit"] != new["commit"]]
    is_routine = len(changes) > max(2, len(known) / 3)  # a shared repository moves on every day
    for old, new in changes:
        words, weight = "its code has another commit", 0.25 if is_routine else 0.7
        yield _Suspect(
            new["target"], new["at"], "code_version", words, weight, new["job"], None, old["commit"], new["commit"]
        )


def _jumps(runs: list[Row]) -> Iterator[_Suspect]:
    """The first run of each series that wrote far more or fewer rows than those before it."""
    counted = [run for run in runs if run["rows_written"] is not None]
    history = [(micros(run["at"]), run["rows_written"]) for run in counted]
    for index, run in enumerate(counted):
        earlier = [count for _, count in history[max(0, index - RECENT_RUNS) : index]]
        if len(earlier) < (_LEAST_TO_JUDGE_BY if run["rows_written"] else 1):
            continue
        usual, rows = median_low(earlier), run["rows_written"]
        leeway = max(_JUMP * usual, _LEAST_ROWS, 5 * median_low(abs(count - usual) for count in earlier))
        weekly = [count for at, count in history[:index] if is_same_time(at, history[index][0], WEEK, HOUR)]
        is_as_every_week = bool(weekly) and all(abs(rows - count) <= leeway for count in weekly)
        if not is_as_every_week and all(abs(rows - count) > leeway for count in (usual, earlier[-1])):
            share = f" ({(rows - usual) / usual:+.0%})" if usual else ""
            words = f"wrote {rows:,} rows, against the usual {usual:,}{share}"
            yield _Suspect(run["target"], run["at"], "rows", words, 0.6, run["job"])


def _failed_checks(results: list[Row]) -> Iterator[_Suspect]:
    """The first result of each series of failures of one check."""
    passed: dict[tuple[str, ...], bool | None] = {}
    for result in results:
        key = result["asset"], result["column"], result["check"]
        if result["passed"] is False and passed.get(key) is not False:
            words = f"check {result['check']} failed"
            yield _Suspect(result["asset"], result["at"], "failed_check", words, 0.55, None, result["column"])
        passed[key] = result["passed"]


def _is_recent(gap: Row, since: datetime) -> bool:
    return gap["last_day"] is None or gap["last_day"] >= since.date()


def _of_gaps(snapshot: Snapshot, gaps: list[Row], since: datetime) -> Iterator[_Suspect]:
    """The statements that are new and were not understood, since one of them may be the change."""
    new = [gap for gap in gaps if gap["statements"] and gap["first_day"] and gap["first_day"] >= since.date()]
    old = _run_earlier_that_day(snapshot, since) if any(gap["first_day"] == since.date() for gap in new) else set()
    for gap in (gap for gap in new if readable(gap["statement"]) not in old):
        at = max(since, datetime.combine(gap["first_day"], time.min, timezone.utc))
        for asset in gap["names"]:
            words = f"on this day a new statement names it, and was not understood: {gap['reason']}"
            yield _Suspect(asset, at, "gap", words, _GAP, after=readable(gap["statement"]))


def _run_earlier_that_day(snapshot: Snapshot, since: datetime) -> set[str | None]:
    """The texts of those statements with gaps that ran before a time on its day. A gap itself has only its day."""
    store, today = snapshot.store, Among("day", [since.date()])
    shapes = set(store.totals("gaps", ["shape_id"], {}, [today])["shape_id"].to_pylist()) - {None}
    firsts = store.totals("statements", ["shape_id"], {"at": "min"}, [today, Among("shape_id", shapes)]).to_pylist()
    return set(map(readable, statement_texts(store, {row["shape_id"] for row in firsts if row["at"] < since}).values()))


def _relevance(cone: _Cone, asset: str, column: str | None, change: str, before: str | None) -> float:
    if column is None or cone.uses(asset, column) or (change.startswith("column renamed") and cone.uses(asset, before)):
        return 1
    is_edit = change.startswith("computed differently")
    return _BESIDE_THE_PATH if is_edit and cone.uses_inputs_of(asset, column) else _OFF_THE_PATH


def _judged(suspect: _Suspect, cone: _Cone, since: datetime) -> Cause | None:
    """A suspect with its score, or None if it had already arrived, or was over, while all was still right."""
    asset, wrong = suspect.asset, cone.wrong.asset
    arrived = suspect.at if suspect.until else cone.arrivals(asset, suspect.at).get(wrong)
    if arrived is None and (earliest := cone.export_before.get(suspect.at)):  # an export shows a change late
        arrived = cone.arrivals(asset, max(earliest, since)).get(wrong)
    if arrived is None and suspect.kind == "schema":  # a job that it breaks leaves all below it stale
        arrived = cone.next_failure_below(asset, suspect.at)
    if max(suspect.at, suspect.until or arrived or suspect.at) < since:
        return None
    score, notes = suspect.weight, []
    if (relevance := _relevance(cone, asset, suspect.column, suspect.change, suspect.before)) < 1:
        score *= relevance
        notes.append(
            f"{cone.wrong} does not use this column" + ", but uses its inputs" * (relevance == _BESIDE_THE_PATH)
        )
    if arrived is None:
        score *= _NOT_ARRIVED
        notes.append(f"no run has carried it to {wrong} yet")
    path = [node.asset for node in path_to(Node(asset), cone.reached)][::-1]
    return {
        "asset": asset, "change": suspect.change, "at": suspect.at, "kind": suspect.kind, "job": suspect.job,
        "column": suspect.column, "before": suspect.before, "after": suspect.after, "score": round(score, 3),
        "depth": len(path) - 1, "arrived_at": arrived, "notes": notes, "path": path,
    }  # fmt: skip


def _discount_consequences(rows: list[Cause], cone: _Cone) -> None:
    """Lower the score of what comes after a likely cause and below it, since it may well follow from it."""
    likely = sorted((row for row in rows if row["score"] >= _CAN_EXPLAIN), key=lambda row: (row["at"], -row["score"]))
    for row in rows:
        if cause := next((cause for cause in likely if _may_explain(cause, row, cone)), None):
            is_symptom = row["kind"] in _SYMPTOMS
            score = min(row["score"], cause["score"]) * _EXPLAINED if is_symptom else row["score"] * _MAY_BE_EXPLAINED
            row["score"] = round(score, 3)
            row["notes"].append(f"may follow from {cause['asset']} on {minute(cause['at'])}")


def _may_explain(cause: Cause, row: Cause, cone: _Cone) -> bool:
    """Whether one suspect may follow from another. An edit follows from no symptom, and from no edit of its own job."""
    is_edit, is_symptom = cause["kind"] not in _SYMPTOMS, row["kind"] in _SYMPTOMS
    if not is_symptom and (not is_edit or cause["asset"] == row["asset"]):
        return False
    if (
        is_edit
        and row["kind"] in _ABSENCES
        and cone.ran_well_with(cause["asset"], cause["at"], row["asset"], row["at"])
    ):
        return False
    is_before = cause["at"] < row["at"] or (cause["at"] == row["at"] and is_edit and is_symptom)
    return is_before and cone.is_above(cause["asset"], row["asset"])
