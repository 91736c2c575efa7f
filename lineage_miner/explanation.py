"""The lineage of some SQL or of Spark's plans, with no Spark and no store."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from lineage_miner.assets.locations import above_partitions
from lineage_miner.assets.names import Systems
from lineage_miner.core.dialects import SPARK_PLAN, Dialect, dialect_named
from lineage_miner.core.fields import only_needed
from lineage_miner.core.model import Gap, Link, NotUnderstoodError, Outcome, Read, Reason, remedy_for
from lineage_miner.engine.changes import edges_into
from lineage_miner.engine.definitions import BEGINNING, Definition, Key, SchemaVersion, ahead_of, alias_versions, key_of
from lineage_miner.engine.dependencies import Definitions
from lineage_miner.engine.resolver import Resolver
from lineage_miner.engine.schema_registry import SchemaRegistry
from lineage_miner.engine.session import Session, deep_recursion
from lineage_miner.engine.shape_traits import spelled_version, traits_of
from lineage_miner.engine.transactions import Result, Statement
from lineage_miner.engine.views import Views, views_in
from lineage_miner.parse.ir import Effects, decode, names_in
from lineage_miner.parse.plans.text import as_sql
from lineage_miner.parse.sql.sandbox import SANDBOX
from lineage_miner.parse.sql.text.shape import shape
from lineage_miner.sources.records import Record, SetAside
from lineage_miner.sources.spark.events import records_in, records_of_plan


@dataclass(frozen=True)
class Explanation:
    edges: list[dict[str, Any]]
    reads: list[dict[str, Any]]
    gaps: list[dict[str, Any]]
    statements: list[dict[str, Any]] = field(default_factory=list)
    """For Spark, each plan like SQL, with who ran it."""

    def to_dict(self) -> dict[str, list[dict[str, Any]]]:
        plans = {"statements": self.statements} if self.statements else {}
        return {"edges": self.edges, "reads": self.reads, "gaps": self.gaps} | plans


def explain(
    statements: str | Iterable[str],
    dialect: str = "snowflake",
    catalog: str | None = None,
    schema: str | None = None,
    tables: Mapping[str, Sequence[str]] | None = None,
) -> Explanation:
    """The edges, reads and gaps of one session's statements, run in order.

    `tables` gives the columns of what exists before they run. Its names, `catalog` and `schema` match in any case.
    All spellings of a path are one asset, which is shown as the text first wrote it.

    >>> [edge] = [e for e in explain("create table b as select x + 1 as y from a", schema="s").edges if e["how"]]
    >>> edge["source"], edge["source_column"], edge["target_column"], edge["expression"]
    ('s.a', 'x', 'y', 'x + ?')
    """
    texts = [statements] if isinstance(statements, str) else list(statements)
    results = replayed(texts, dialect, catalog, schema, tables)
    return explained(results, _first_spellings(texts, results))


def replayed(
    statements: str | Iterable[str],
    dialect: str,
    catalog: str | None,
    schema: str | None,
    tables: Mapping[str, Sequence[str]] | None,
    *,
    as_stored: bool = False,
) -> list[Result]:
    """What each statement came to. With `as_stored`, the names in `tables` are already spelt as a store has them."""
    rules = dialect_named(dialect)
    catalog, schema = _given(catalog, rules), _given(schema, rules)
    texts = [statements] if isinstance(statements, str) else list(statements)
    known = (tables or {}) if as_stored else _folded_tables(tables or {}, rules)
    with deep_recursion():
        log = [
            Statement(effects_of(text, rules), n, catalog=catalog, schema=schema, note=n)
            for n, text in enumerate(texts, 1)
        ]
        given = [_table_version(name, columns, catalog, schema) for name, columns in known.items()]
        return _replayed(log, given, rules)


def explain_spark(log: Iterable[Iterable[bytes]] | str, database: str | None = None) -> Explanation:
    """The edges, reads and gaps of some event logs, or of one plan. A gap's `statement` is its execution's id."""
    with deep_recursion():
        if isinstance(log, str):
            records: Iterable[Record | SetAside] = records_of_plan(log, database)
        else:
            records = (record for chunks in log for record in records_in(chunks, database))
        ran = (r for r in records if isinstance(r, Record) and r.outcome is not Outcome.FAILED)
        in_order = sorted(ran, key=lambda record: record.at or 0)
        analysis = cache(lambda text: SANDBOX.analysis(text, SPARK_PLAN))
        effects = cache(lambda text: decode(analysis(text).effects))
        statements = [
            Statement((record.gap,) if record.gap else effects(record.text), number, note=record.line)
            for number, record in enumerate(in_order)
        ]
        plans = [_plan(record, analysis(record.text).text) for record in in_order if record.text]
        return replace(explained(_replayed(statements, [], SPARK_PLAN), {}), statements=plans)


def _plan(record: Record, shape: str) -> dict[str, Any]:
    facts = json.loads(record.facts or "{}")
    who = {"application": facts.get("application"), "account": record.account, "call_site": facts.get("call_site")}
    return {"statement": record.line, **who, "text": as_sql(shape)}


def _replayed(log: list[Statement], known: list[SchemaVersion], dialect: Dialect) -> list[Result]:
    given = {version.key.asset.lower() for version in known}
    spelled = [spelled_version(p, s.catalog, s.schema, dialect) for s in log for p in traits_of(s.effects).spelled]
    known = known + [version for version in spelled if version.key.asset.lower() not in given]
    known += [version for statement in log for version in alias_versions(statement.effects)]
    # As in mining: one pass builds the schema history, and a second runs against it.
    first_pass = SchemaRegistry(known, is_complete=False)
    _run(log, Resolver(first_pass), dialect)
    registry = SchemaRegistry(known + first_pass.recorded, is_complete=True, bridges_scratch=False)
    views = Views(views_in(first_pass))
    results = _run(log, Resolver(registry, views), dialect)
    definitions = Definitions(first_pass, views, Systems(), ahead_of(len(log) + 1))
    for result in results[-1:]:
        result.changes += ((definitions.position, change) for change in definitions.standing_changes())
    return results


def explained(results: list[Result], shown: Mapping[str, str]) -> Explanation:
    """The edges, reads and gaps of some results. Assets are named as in a store, unless `shown` has another name."""
    return Explanation(list(_edges(results, shown)), _reads(results, shown), _gaps(results))


def _first_spellings(texts: list[str], results: list[Result]) -> dict[str, str]:
    """For the dataset of each path, how the statements first wrote it."""
    spellings: dict[str, str] = {}
    for text, result in zip(texts, results, strict=True):
        locations = (name for name in names_in(result.statement.effects) if name.space == "location")
        paths = sorted((above_partitions(name.parts[0]), key_of(name).name) for name in locations)
        for path, dataset in sorted(paths, key=lambda pair: text.find(pair[0])):
            spellings.setdefault(dataset, path)
    return spellings


def _given(name: str | None, dialect: Dialect) -> str | None:
    return name and dialect.table_name(name, quoted=False)


def effects_of(text: str, dialect: Dialect) -> Effects:
    try:
        return decode(SANDBOX.analyse(shape(text, dialect), dialect))
    except NotUnderstoodError as error:
        return (error.gap,)


def _folded_tables(tables: Mapping[str, Sequence[str]], dialect: Dialect) -> Mapping[str, Sequence[str]]:
    columns = (_folded(names, dialect.column_name) for names in tables.values())
    return dict(zip(_folded(tables, dialect.table_name), columns, strict=True))


def _folded(names: Collection[str], fold: Callable[[str, bool], str]) -> list[str]:
    """The names, folded. Those that differ only in letter case keep their spelling, or they would become one."""
    alike = Counter(name.lower() for name in names)
    return [name if alike[name.lower()] > 1 else fold(name, False) for name in names]


def _table_version(name: str, columns: Sequence[str], catalog: str | None, schema: str | None) -> SchemaVersion:
    *qualifier, last = name.rsplit(".", 2)
    key = Key(qualifier[0] if len(qualifier) > 1 else catalog, qualifier[-1] if qualifier else schema, last)
    return SchemaVersion(key, BEGINNING, Definition(tuple(columns) or ("*",), evidence="given"))


def _run(log: list[Statement], resolver: Resolver, dialect: Dialect) -> list[Result]:
    session = Session(resolver, dialect)
    results = [result for statement in log for result in session.run(statement)] + session.close()
    return sorted(results, key=lambda result: result.statement.at)


def _edges(results: list[Result], shown: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    links: dict[str, set[Link]] = {}
    for result in results:
        for _, change in result.changes:
            for link in change.links:
                is_back = change.verb == "swap" and change.other and link.source == change.asset
                links.setdefault(change.other or "" if is_back else change.asset, set()).add(link)
    for target, feeding in sorted(links.items()):
        for key, link in sorted(edges_into(target, frozenset(feeding)).items(), key=lambda e: [p or "" for p in e[0]]):
            yield {
                "source": shown.get(link.source, link.source),
                "source_column": link.source_column,
                "target": shown.get(target, target),
                "target_column": link.target_column,
                "kind": link.kind,
                "how": link.how if key[1] else None,
                "masked": link.masked,
                "expression": link.expression or None,
            }


def _reads(results: list[Result], shown: Mapping[str, str]) -> list[dict[str, Any]]:
    """One row for each asset and column. It has `fields` where not all of the column is needed."""
    reads: dict[tuple[str, str], set[Read]] = {}
    for read in (read for result in results for read in result.reads):
        reads.setdefault((shown.get(read.asset, read.asset), read.column or ""), set()).add(read)
    return [
        {"asset": asset, "column": column or None, "uses": sorted({read.how for read in own if column})}
        | ({} if (fields := only_needed({read.field for read in own})) is None else {"fields": fields})
        for (asset, column), own in sorted(reads.items())
    ]


def _gaps(results: list[Result]) -> list[dict[str, Any]]:
    def row(gap: Gap, number: int) -> dict[str, Any]:
        remedy = remedy_for(gap.reason.value, gap.detail)
        return {"reason": gap.reason.value, "detail": gap.detail, "statement": number, "remedy": remedy}

    def of(result: Result) -> list[Gap]:
        only_calls = () if result.reads or result.changes else result.unknown_calls  # or nothing would be said of it
        return sorted(result.gaps.union(Gap(Reason.UNKNOWN_ROUTINE, name) for name in only_calls))

    return [row(gap, result.statement.note) for result in results for gap in of(result)]
