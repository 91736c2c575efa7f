"""Turns the events of one Spark application into records: one for each write or read."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import blake2b
from itertools import chain
from typing import Any

import msgspec

from lineage_miner.attribution import with_engine_ids
from lineage_miner.attribution.secrets import without_secrets
from lineage_miner.core.dialects import SPARK_PLAN
from lineage_miner.core.model import Gap, NotUnderstoodError, Outcome, Reason
from lineage_miner.parse.plans.commands import Execution, Leaf, Stream, command_of
from lineage_miner.parse.plans.names import Names
from lineage_miner.parse.plans.scans import Memory
from lineage_miner.parse.plans.shapes import asset_of
from lineage_miner.parse.plans.statements import Statement, statements_of
from lineage_miner.sources.archives import DamagedError
from lineage_miner.sources.records import Record, SetAside, compact_json
from lineage_miner.sources.spark.callers import call_site, connect_user, stores_a_model
from lineage_miner.sources.spark.dropped import DROPPED, Numbering
from lineage_miner.sources.spark.rdd_jobs import RddJobs, Stage, scans_in

LONGEST_EVENT = 64 * 1024 * 1024
_WANTED_NAMES = (
    r'\{ ?"Event" ?: ?"(?:org\.apache\.spark\.sql\.(?:execution\.ui\.SparkListenerSQL(Execution(?:Start|End))|'
    r"streaming\.StreamingQueryListener\$(QueryProgress)Event)|"
    r'SparkListener(JobStart|JobEnd|ApplicationStart|ApplicationEnd|EnvironmentUpdate))"'
)
_WANTED = re.compile(b"\n" + _WANTED_NAMES.encode())
_LONGEST_NAME = 140
_MOST_CHARACTERS_HELD, _OVERHEAD = 100_000_000, 10_000
_MOST_OPEN = 500
_RUNS_OTHERS = ("AdaptiveSparkPlan", "WholeStageCodegen")
_ID = re.compile(r"#\d+")
_OVERWRITE_MODE = "spark.sql.sources.partitionOverwriteMode"
_CATALOG = re.compile(r"spark\.sql\.catalog\.[^.]+")
_SETTINGS = (
    "spark.sql.warehouse.dir",
    _OVERWRITE_MODE,
    "fs.defaultFS",
    "user.dir",
    "spark.databricks.delta.schema.autoMerge.enabled",
    "spark.databricks.clusterUsageTags.sparkVersion",
    "spark.databricks.cloudProvider",
)
_METHOD = "spark_plan"
_NO_LINEAGE = SetAside("no_lineage")
_LONGEST_STACK = 4000
_DATABRICKS_JOB = re.compile(r"job-(\d+)-run-")
_LATEST_MILLISECOND = 2**47


class PlanInfo(msgspec.Struct, rename="camel"):
    simple_string: str = ""
    children: list[PlanInfo] = []
    metadata: dict[str, str] = {}


class ExecutionStart(msgspec.Struct, rename="camel"):
    execution_id: int
    time: int
    root_execution_id: int | None = None
    description: str | None = None
    details: str | None = None
    physical_plan_description: str | None = None
    spark_plan_info: PlanInfo | None = None
    modified_configs: dict[str, str] | None = None
    job_tags: list[str] | None = None


class ExecutionEnd(msgspec.Struct, rename="camel"):
    execution_id: int
    error_message: str | None = None
    time: int | None = None


class JobProperties(msgspec.Struct):
    execution: str | None = msgspec.field(name="spark.sql.execution.id", default=None)
    group: str | None = msgspec.field(name="spark.jobGroup.id", default=None)
    job: str | None = msgspec.field(name="spark.databricks.job.id", default=None)
    notebook: str | None = msgspec.field(name="spark.databricks.notebook.id", default=None)
    overwrite_mode: str | None = msgspec.field(name=_OVERWRITE_MODE, default=None)
    user: str | None = None


class JobStart(msgspec.Struct):
    id: int = msgspec.field(name="Job ID")
    time: int | None = msgspec.field(name="Submission Time", default=None)
    stages: list[Stage] = msgspec.field(name="Stage Infos", default=[])
    properties: JobProperties | None = msgspec.field(name="Properties", default=None)


class JobEnd(msgspec.Struct):
    id: int = msgspec.field(name="Job ID")
    result: dict[str, Any] = msgspec.field(name="Job Result", default={})


class ApplicationStart(msgspec.Struct):
    name: str | None = msgspec.field(name="App Name", default=None)
    id: str | None = msgspec.field(name="App ID", default=None)
    user: str | None = msgspec.field(name="User", default=None)


class ApplicationEnd(msgspec.Struct):
    pass


class EnvironmentUpdate(msgspec.Struct):
    spark: dict[str, str] = msgspec.field(name="Spark Properties", default={})
    hadoop: dict[str, str] = msgspec.field(name="Hadoop Properties", default={})
    system: dict[str, str] = msgspec.field(name="System Properties", default={})


class Described(msgspec.Struct):
    description: str | None = None


class Progress(msgspec.Struct, rename="camel"):
    run_id: str
    sink: Described
    sources: list[Described] = []


class QueryProgress(msgspec.Struct):
    progress: Progress


Event = (
    ExecutionStart | ExecutionEnd | JobStart | JobEnd | ApplicationStart | ApplicationEnd | EnvironmentUpdate
    | QueryProgress
)  # fmt: skip
_DECODERS = {kind.__name__.encode(): msgspec.json.Decoder(kind) for kind in Event.__args__}


def _events_in(chunks: Iterable[bytes]) -> Iterator[Event | Gap]:
    try:
        for kind, line, is_last in _wanted_lines(chunks):
            try:
                yield _DECODERS[kind].decode(line) if line else Gap(Reason.TOO_COMPLEX, "an event of more than 64 MB")
            except RecursionError:
                yield Gap(Reason.TOO_COMPLEX, "nested too deeply")
            except (msgspec.DecodeError, UnicodeDecodeError):
                if not is_last:  # the last line of a log may be in the making
                    yield Gap(Reason.UNREADABLE_RECORD, f"a damaged {kind.decode()} event")
    except DamagedError as error:
        yield Gap(Reason.UNREADABLE_RECORD, f"{error}, so a part of it is lost")


def _wanted_lines(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, bytes, bool]]:
    """The events that bear on lineage, each with its kind and whether the log ends within it.

    They are picked from the bytes before any JSON is parsed. One that is too long comes empty.
    """
    pieces: list[bytes] = []
    kind, size, carried = b"", 0, b"\n"
    for chunk in chunks:
        chunk, place = carried + chunk.removeprefix(b"\xef\xbb\xbf"), 0
        while True:
            if not kind:
                if not (found := _WANTED.search(chunk, place)):
                    carried = chunk[max(place, len(chunk) - _LONGEST_NAME) :]
                    break
                kind, place, pieces, size = found[found.lastindex or 0], found.start() + 1, [], 0
            end = chunk.find(b"\n", place)
            size += len(piece := chunk[place : end if end >= 0 else None])
            pieces += [piece] if size <= LONGEST_EVENT else []
            if end < 0:
                carried = b""
                break
            yield kind, b"".join(pieces) if size <= LONGEST_EVENT else b"", False
            kind, place = b"", end
    if kind and size <= LONGEST_EVENT:
        yield kind, b"".join(pieces), True


def _relevant(settings: dict[str, str]) -> dict[str, str]:
    wanted = (key for key in settings if key in _SETTINGS or _CATALOG.fullmatch(key))
    return {key: settings[key] for key in wanted if "(redacted)" not in settings[key]}


class Nesting:
    """Gives each outermost execution when it has ended. A stream's first batch waits until its sink is named."""

    def __init__(self) -> None:
        self.open: dict[int, Execution] = {}
        self._roots: dict[int, int] = {}
        """Of the open ones."""
        self._early: dict[int, list[Execution]] = {}
        """Those that were logged before their root."""
        self._batches: list[Execution] = []
        self._streams: dict[str, Stream] = {}
        self._jobs: dict[int, Execution] = {}
        self._inner: set[int] = set()
        self._held = 0

    def start(self, event: ExecutionStart) -> Iterator[Execution]:
        id_, root = event.execution_id, event.root_execution_id
        if id_ in self.open:  # the ids start again, so another application follows in the same file
            yield from self.rest()
        execution = _execution(event)
        execution.children = self._early.pop(id_, [])
        around = (self.open[other] for other in reversed(self.open))
        if root is None:
            parent = next((other for other in around if _may_hold(other, execution)), None)
        else:
            same = (other for other in around if self._roots[other.id] == root != id_)
            parent = next((other for other in same if other.id == root or other.is_command), None)
        if parent or root not in (None, id_):
            (parent.children if parent else self._early.setdefault(root or 0, [])).append(execution)
            self._inner.add(id_)
            execution.has_root = True
        self.open[id_], self._roots[id_] = execution, id_ if root is None else root
        self._held = self._held + len(execution.text) + _OVERHEAD if self._batches or self._early else 0
        if self._held > _MOST_CHARACTERS_HELD:  # what they wait for is not coming
            yield from self._waiting()
        if len(self.open) > _MOST_OPEN:  # a busy driver drops events
            yield from self._closed(next(iter(self.open.values())))

    def end(self, event: ExecutionEnd) -> Iterator[Execution]:
        if (execution := self.open.get(event.execution_id)) is None:
            return
        execution.has_ended, execution.tells_errors = True, event.error_message is not None
        execution.ended_at = event.time
        execution.has_failed = bool(event.error_message) if execution.tells_errors else execution.has_failed
        yield from self._closed(execution)

    def _closed(self, execution: Execution) -> Iterator[Execution]:
        del self.open[execution.id], self._roots[execution.id]
        if execution.id in self._inner:
            self._inner.remove(execution.id)
        elif execution.run_id and execution.run_id not in self._streams and not execution.has_failed:
            self._batches.append(execution)
        else:
            execution.stream = self._streams.get(execution.run_id or "")
            yield execution

    def job_start(self, event: JobStart, execution_id: int) -> None:
        if execution := self.open.get(execution_id):
            execution.ran_job, self._jobs[event.id] = True, execution
            if event.properties and (mode := event.properties.overwrite_mode):  # before Spark 3.3, only jobs tell
                self.open.get(self._roots[execution_id], execution).settings.setdefault(_OVERWRITE_MODE, mode)
            if any("RDD" in leaf.line[:30] for leaf in execution.leaves) and not execution.is_bookkeeping:
                execution.scanned_by_jobs = sorted(scans_in(event.stages).union(execution.scanned_by_jobs))

    def job_end(self, event: JobEnd) -> None:
        """Note how an execution ended. Its last job decides, as Spark cancels earlier ones that it does not need."""
        if (execution := self._jobs.pop(event.id, None)) and not execution.has_ended:
            execution.has_failed = event.result.get("Result") == "JobFailed"

    def progress(self, progress: Progress) -> Iterator[Execution]:
        sources = tuple(source.description or "" for source in progress.sources)
        stream = self._streams[progress.run_id] = Stream(progress.sink.description or "", sources)
        for batch in [batch for batch in self._batches if batch.run_id == progress.run_id]:
            self._batches.remove(batch)
            batch.stream = stream
            yield batch

    def _waiting(self) -> list[Execution]:
        waiting = [*self._batches, *(member for members in self._early.values() for member in members)]
        self._batches, self._early, self._held = [], {}, 0
        return waiting

    def rest(self) -> Iterator[Execution]:
        """The executions that are left when the log ends."""
        rest = [*self._waiting(), *(execution for id_, execution in self.open.items() if id_ not in self._inner)]
        self.open, self._roots, self._inner = {}, {}, set()
        for execution in sorted(rest, key=lambda execution: execution.id):
            execution.stream = self._streams.get(execution.run_id or "")
            yield execution


def _execution(event: ExecutionStart) -> Execution:
    top = event.spark_plan_info or PlanInfo()
    leaves: dict[Leaf, None] = {}
    pending = [top]
    while pending:
        node = pending.pop()
        pending += reversed(node.children)
        if "Scan" in node.simple_string[:30] and not node.simple_string.startswith(("InMemory", "Scan In-memory")):
            leaves[Leaf(node.simple_string, node.metadata.get("Location", ""))] = None
    while top.children and top.simple_string.startswith(_RUNS_OTHERS):
        top = top.children[0]
    description = f"{(event.description or '')[:1000]}\n{(event.details or '')[:200].partition(chr(10))[0]}"
    return Execution(
        event.physical_plan_description or "",
        event.execution_id,
        event.time,
        top.simple_string,
        list(leaves),
        description,
        settings=_relevant(event.modified_configs or {}),
        stack=(event.details or "")[:_LONGEST_STACK],
        tags=tuple(event.job_tags or ()),
        has_ended=False,
        ran_job=False,
    )


def _may_hold(outer: Execution, inner: Execution) -> bool:
    """Whether one execution may have run inside another. Before Spark 3.4, only their shared columns tell."""
    if outer.run_id and not outer.is_command:
        return outer.run_id == inner.run_id
    if not outer.is_command or outer.head.children:
        return False
    return inner.is_bookkeeping or not set(_ID.findall(outer.text)).isdisjoint(_ID.findall(inner.text))


def records_in(chunks: Iterable[bytes], database: str | None = None) -> Iterator[Record | SetAside]:
    application = _Application(database)
    for event in _events_in(chunks):
        yield from application.take(event)
    yield from application.records(application.nesting.rest())
    yield from application.dropped(is_over=False)


def records_of_plan(text: str, database: str | None = None) -> Iterator[Record | SetAside]:
    """The record of a plan as `explain("formatted")` or `explain("extended")` prints it."""
    lines = (line.lstrip(" :+-*()0123456789") for line in text.partition("== Physical Plan ==")[2].split("\n"))
    leaves = [Leaf(line) for line in lines if "Scan" in line[:30] and "#" in line] if "== Parsed" in text else []
    return _Application(database).records([Execution(text[text.find("== ") :], leaves=leaves)])


class _Application:
    def __init__(self, database: str | None) -> None:
        self.nesting = Nesting()
        self._memory = Memory(Names(database))
        self._started = ApplicationStart()
        self._callers: dict[int, JobProperties] = {}
        self._unreadable = 0
        self._headers: dict[str, list[Record | SetAside]] = {}
        """The reads of a file for its header. They count only if no scan follows, of the file or of its folder."""
        self._numbering = Numbering()
        self._rdd_jobs = RddJobs(self._memory.names)

    def take(self, event: Event | Gap) -> Iterable[Record | SetAside]:
        nesting = self.nesting
        if isinstance(event, ExecutionStart):
            self._numbering.started(event.execution_id, event.time)
            return self.records(nesting.start(event))
        if isinstance(event, ExecutionEnd):
            self._numbering.ended(event.execution_id, event.time, event.error_message)
            return self.records(nesting.end(event))
        if isinstance(event, QueryProgress):
            return self.records(nesting.progress(event.progress))
        if isinstance(event, JobStart):
            return self._job(event)
        if isinstance(event, Gap):
            self._unreadable += 1
            return [self._record(f"{self._started.id} {self._unreadable}", None, 0)._replace(gap=event)]
        if isinstance(event, ApplicationEnd):
            headers, self._headers = self._headers, {}
            return [*chain.from_iterable(headers.values()), *self.dropped(is_over=True)]
        if isinstance(event, JobEnd):
            nesting.job_end(event)
        elif isinstance(event, EnvironmentUpdate):
            self._memory.names.settings.update(_relevant(event.system | event.hadoop | event.spark))
        else:
            self._started, self._memory.names.user = event, event.user
        return ()

    def dropped(self, *, is_over: bool) -> list[Record]:
        """A gap for each series of executions that the log lacks, unless damage has a gap already."""
        lost, self._numbering = self._numbering.lost(is_over=is_over), Numbering()
        return [
            self._record(f"dropped {number}", at, number)._replace(gap=DROPPED)
            for number, at in lost
            if not self._unreadable
        ]

    def _job(self, job: JobStart) -> Iterator[Record]:
        caller = job.properties or JobProperties()
        if caller.execution and caller.execution.isdecimal():
            self._numbering.ran(number := int(caller.execution[:18]), job.time)
            self.nesting.job_start(job, number)
            self._callers.update(dict.fromkeys({number} & self.nesting.open.keys(), caller))
            return
        shape, gap = self._rdd_jobs.read_by(job.stages)
        if gap:
            yield self._record(f"job {job.id}", job.time, 0, caller)._replace(gap=gap)
        if shape:
            site = call_site(Execution("", description="".join(f"{stage.name}\n" for stage in job.stages[-1:])))
            record = self._record(f"job {job.id} {shape}", job.time, 0, caller)
            yield record._replace(text=shape, outcome=Outcome.SUCCEEDED, facts=self._facts(call_site=site))

    def records(self, executions: Iterable[Execution]) -> Iterator[Record | SetAside]:
        for execution in executions:
            callers = [self._callers.pop(member.id, None) for member in _all_in(execution)]
            caller = next(filter(None, callers), None)
            counts: Counter[int] = Counter()
            self._rdd_jobs.note(execution)
            if stores_a_model(execution):
                yield _NO_LINEAGE
                continue
            found = []
            for statement in statements_of(execution, self._memory):
                counts[statement.execution.id] += 1
                found.append(self._of(statement, counts[statement.execution.id], caller, execution))
            paths = [path for member in execution.family() for leaf in member.leaves for path in leaf.paths]
            if execution.infers_schema and paths and len(self._headers) < _MOST_OPEN:
                self._headers.setdefault(paths[0], []).extend(found)
                continue
            for file in [file for file in self._headers if file.startswith(tuple(paths))]:
                found += [_NO_LINEAGE] * len(self._headers.pop(file))
            yield from found

    def _of(self, statement: Statement, nth: int, caller: JobProperties | None, root: Execution) -> Record | SetAside:
        execution, outcome, shape, gap, literals = statement
        if not shape and outcome in (Outcome.SUCCEEDED, Outcome.STARTED):
            return _NO_LINEAGE
        # Not the application's id, which only the first part of its log has.
        key, sources = f"{execution.id} {nth} {len(execution.text)}", len(root.stream.sources) if root.stream else 0
        record = self._record(key, execution.at, execution.id, caller, sources)
        # Copies of one job that start together agree in all that, which is the whole id in a store of format 2.
        own = blake2b(f"{execution.text} {execution.tags}".encode(errors="replace"), digest_size=4).hexdigest()
        ended_at = _microseconds(execution.ended_at) if "\nfetch\n" not in shape else None
        target = self._target_of(execution) if outcome is Outcome.FAILED else None
        facts = self._facts(call_site=call_site(execution) or call_site(root), ended_at=ended_at, meant_for=target)
        record = record._replace(id=f"{record.id}.{own}", facts=facts)
        if user := connect_user(root):  # the application is only the server
            record = record._replace(account=(caller and caller.user) or user, client=None)
        return record._replace(text=shape, outcome=outcome, gap=gap, literals=literals)

    def _target_of(self, failed: Execution) -> str | None:
        """What a failed execution was to write, if its command says."""
        with suppress(NotUnderstoodError):
            command = command_of(failed.head, self._memory.names) if failed.text and failed.is_command else None
            return asset_of(command.target) if command and command.target else None
        return None

    def _facts(self, **more: object) -> str | None:
        name = self._started.name
        facts = {"application": name and without_secrets(name), "application_id": self._started.id} | more
        return compact_json(known) if (known := {key: fact for key, fact in facts.items() if fact}) else None

    def _record(
        self, key: str, at: int | None, line: int, caller: JobProperties | None = None, sources: int = 0
    ) -> Record:
        """The execution's record, which counts as lost until it is given a shape."""
        started, caller = self._started, caller or JobProperties()
        job = caller.job or (found[1] if (found := _DATABRICKS_JOB.search(caller.group or "")) else None)
        ids = {key: value for key, value in (("job_id", job), ("notebook_id", caller.notebook)) if value}
        tag = {"spark_application": True} | ({"spark_sources": sources} if sources > 1 else {})
        return Record(
            "",
            _microseconds(at),
            line % 2**31,
            SPARK_PLAN.name,
            Outcome.LOST,
            id=blake2b(f"{at} {key}".encode(errors="replace"), digest_size=12).hexdigest(),
            connection=started.id,
            account=caller.user or started.user,
            client=started.name,
            has_id=True,
            sequence=line % 2**31,
            tag=with_engine_ids(json.dumps(tag), json.dumps(ids) if ids else None),
            has_session_id=started.id is not None,
            method=_METHOD,
        )


def _microseconds(at: int | None) -> int | None:
    return at * 1000 if at is not None and 0 <= at < _LATEST_MILLISECOND else None


def _all_in(execution: Execution) -> Iterator[Execution]:
    yield execution
    for child in execution.children:
        yield from _all_in(child)
