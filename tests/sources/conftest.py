import re
from collections import Counter, defaultdict
from contextlib import suppress
from typing import NamedTuple

import pytest

from lineage_miner.config import Source
from lineage_miner.core.dialects import DIALECTS
from lineage_miner.core.model import NotUnderstoodError, Outcome
from lineage_miner.engine.changes import edges_into
from lineage_miner.engine.requests import REQUESTS, Logged, outline, routine_outlines, settled
from lineage_miner.engine.resolver import Resolver
from lineage_miner.engine.schema_registry import SchemaRegistry
from lineage_miner.engine.session import Session
from lineage_miner.engine.transactions import Statement
from lineage_miner.engine.views import Views, views_in
from lineage_miner.parse.sql.analysis import analyse
from lineage_miner.parse.sql.text.shape import shape
from lineage_miner.sources.archives import contents, stream_of
from lineage_miner.sources.detect import log_layout, results_in
from lineage_miner.sources.records import Record


def read(content, **settings):
    source, found = Source("log", **settings), []
    for member in contents("log", stream_of([content.encode() if isinstance(content, str) else content])):
        layout, lines = log_layout(member, source)
        found += results_in(member, layout, source, lines=lines) if layout else []
    return found


@pytest.fixture
def results():
    """All that a file's content gives, read as mining reads it."""
    return read


@pytest.fixture
def records():
    """Only the records, in the order of their lines."""

    def only_records(content, **settings):
        found = [result for result in read(content, **settings) if isinstance(result, Record)]
        return sorted(found, key=lambda record: record.sequence or record.line)

    return only_records


@pytest.fixture
def sample_of(shared):
    return lambda name: (shared / "samples" / name).read_bytes()


class Yield(NamedTuple):
    tables: set
    """Each edge as `source -> target`."""
    columns: set
    """Each direct edge between columns, likewise."""
    indirect: set
    """Each column that steers a write, as `source.column how target`."""
    reads: set
    """Each as `account asset`."""
    changes: list
    """Each as `verb asset`, in order."""
    counts: dict
    """Records by outcome, gap or rule."""


def as_statement(record):
    try:
        shaped = shape(record.text, DIALECTS[record.dialect])
    except NotUnderstoodError as error:
        shaped = error.gap
    record, shaped = record.with_shape(shaped)
    ran = record.outcome in (Outcome.SUCCEEDED, Outcome.STARTED)
    effects = analyse(shaped, DIALECTS[record.dialect]) if ran and isinstance(shaped, str) else (shaped,) * ran
    place = (record.account, record.catalog, record.schema)
    return Statement(
        effects, record.at or 0, record.sequence or record.line, *place, record.outcome, record, record.facts
    )


def as_logged(place, statement):
    record = statement.note
    text = shape(record.text, DIALECTS[record.dialect]) if record.text else ""
    request = text if record.dialect in REQUESTS and re.search(REQUESTS[record.dialect], text) else None
    return Logged(place, statement.at, outline(statement.effects), request, None, record.facts)


def with_requests_settled(statements):
    """What `mining/derive/requests.py` does."""
    routines = routine_outlines((each.effects, DIALECTS[each.note.dialect]) for each in statements)
    sessions = defaultdict(list)
    for place, statement in enumerate(statements):
        if statement.note.connection and statement.outcome in (Outcome.SUCCEEDED, Outcome.STARTED):
            with suppress(NotUnderstoodError):
                sessions[statement.note.connection].append(as_logged(place, statement))
    repeated = {each.statement_id for one in sessions.values() for each in settled(one, routines) if each.is_repeated}
    return [each._replace(outcome=Outcome.REPEATED) if n in repeated else each for n, each in enumerate(statements)]


def replayed(statements, timeline):
    connections, resolver = {}, Resolver(timeline, Views(views_in(timeline)) if timeline.is_complete else None)
    for statement in statements:
        record = statement.note
        key = record.connection or record.account
        if key not in connections:
            connections[key] = Session(resolver, DIALECTS[record.dialect], str(key))
        yield from connections[key].run(statement)
    for connection in connections.values():
        yield from connection.close()


def lineage_of(content, **settings):
    results = read(content, **settings)
    records = [result for result in results if isinstance(result, Record)]
    once = {(r.id or (r.identity, r.text)) if r.has_id else n: r for n, r in enumerate(records)}
    statements = sorted(map(as_statement, once.values()), key=lambda statement: (statement.at, statement.order))
    statements = with_requests_settled(statements)
    first_pass = SchemaRegistry([], is_complete=False)
    list(replayed(statements, first_pass))
    found = Yield(set(), set(), set(), set(), [], Counter(r.rule for r in results if not isinstance(r, Record)))
    for result in replayed(statements, SchemaRegistry(first_pass.recorded, is_complete=True, bridges_scratch=False)):
        record = result.statement.note
        if result.statement.outcome is Outcome.REPEATED:
            found.counts["repeated"] += 1
            assert not result.changes
            continue
        gaps = sorted(result.gaps) or [record.gap] * bool(record.gap)
        ran = record.outcome in (Outcome.SUCCEEDED, Outcome.STARTED)
        found.counts[gaps[0].reason.value if gaps else "ran" if ran else record.outcome.value] += 1
        found.reads.update(f"{record.account} {read.asset}" for read in result.reads)
        for _, change in result.changes:
            found.changes.append(f"{change.verb} {change.asset}")
            for link in edges_into(change.asset, change.links).values():
                if link.source_column is None:
                    found.tables.add(f"{link.source} -> {change.asset}")
                elif link.kind == "direct":
                    found.columns.add(f"{link.source}.{link.source_column} -> {change.asset}.{link.target_column}")
                else:
                    found.indirect.add(f"{link.source}.{link.source_column} {link.how} {change.asset}")
    return found._replace(counts=dict(found.counts))


@pytest.fixture
def lineage():
    """What a log yields when it is shaped, analysed and replayed, with no Spark."""
    return lineage_of
