"""What a job reads when it has no execution, as after `.rdd` or `foreach`. The scopes of its RDDs name its scans."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from lineage_miner.core.model import Gap, Reason
from lineage_miner.parse.plans.commands import Command, Execution
from lineage_miner.parse.plans.expressions import Dataset, Rows
from lineage_miner.parse.plans.names import Names
from lineage_miner.parse.plans.scans import scan_of
from lineage_miner.parse.plans.shapes import shape_of
from lineage_miner.parse.plans.trees import one_line

RDD_JOB = Gap(Reason.OPAQUE_CODE, "a job that reads or writes files as an RDD, and so has no plan")
RDD_COLUMNS = Gap(Reason.UNKNOWN_COLUMN, "the columns that a job reads as an RDD, for which Spark logs no plan")
_WRITES_FILES = re.compile(r"runJob at (SparkHadoop(MapReduce)?|Glue\w*)Writer|saveAs\w+ at ")
_READS_FILES = re.compile(r"textFile|wholeTextFiles|binaryFiles|(newAPIH|h)adoop(File|RDD)|sequenceFile")
_OF_GLUE = re.compile(r" at (DynamicFrame|DataSink)\.scala")
_OF_A_MODEL = re.compile(r" at ReadWrite\.scala|/metadata$")
_OF_A_SOURCE = re.compile(r"(?:Photon|Gpu|Comet)?(?:Batch|File)?Scan (?!ExistingRDD|OneRowRelation|In-memory|obj#)\S")
_OF_DELTA = re.compile(r"/_delta_log|Delta Table State")
_INFERS_SCHEMA = re.compile(r"(?:csv|json|xml|load) at ")
_METHOD = re.compile(r"^(\w+) at |\.(\w+)(?:\$lzycompute)?\(", re.MULTILINE)
_MOST_REMEMBERED = 10_000


class Stage(msgspec.Struct):
    name: str = msgspec.field(name="Stage Name", default="")
    rdds: msgspec.Raw = msgspec.field(name="RDD Info", default=msgspec.Raw(b"[]"))


class _Scope(msgspec.Struct):
    name: str = ""


class _Listed(msgspec.Struct):
    name: str = msgspec.field(name="Name", default="")
    scope: str | None = msgspec.field(name="Scope", default=None)
    call_site: str | None = msgspec.field(name="Callsite", default=None)


class _Rdd(NamedTuple):
    operator: str
    call_site: str
    name: str


def _rdds_of(stages: Iterable[Stage]) -> set[_Rdd]:
    found: set[_Rdd] = set()
    for stage in stages:
        with suppress(msgspec.DecodeError, UnicodeError):
            found.update(
                _Rdd(msgspec.json.decode(rdd.scope or "{}", type=_Scope).name, rdd.call_site or stage.name, rdd.name)
                for rdd in msgspec.json.decode(stage.rdds, type=list[_Listed])
            )
    return found


def scans_in(stages: Iterable[Stage]) -> set[str]:
    """The names of the operators that scan sources for a job."""
    return {rdd.operator for rdd in _rdds_of(stages) if _OF_A_SOURCE.match(rdd.operator)}


class RddJobs:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._planned: set[tuple[str, Dataset | None]] = set()
        """The methods that had an execution, each with a table that it scanned; None for a path."""

    def note(self, execution: Execution) -> None:
        """Remember an execution, since the jobs of its RDD may come after it, as for Scala's `rdd`."""
        if len(self._planned) > _MOST_REMEMBERED:
            self._planned.clear()
        if not execution.is_bookkeeping:
            methods = {"".join(found) for found in _METHOD.findall(execution.description)}
            tables = {self._table(leaf.line) for leaf in execution.leaves if _OF_A_SOURCE.match(leaf.line)}
            self._planned.update((method, table) for method in methods for table in tables)

    def _table(self, operator: str) -> Dataset | None:
        line = re.sub(r", (?:Location|DataFilters): .*", "", operator, flags=re.DOTALL)
        return next(iter(scan_of(one_line(line), self._names).source.datasets), None)

    def read_by(self, stages: list[Stage]) -> tuple[str, Gap | None]:
        """The shape of a job's reads of tables, if it has any; and a gap if it uses files that nothing names."""
        rdds = _rdds_of(stages)
        sites = [*(stage.name for stage in stages), *(rdd.call_site for rdd in rdds)]
        is_of_a_model = any(map(_OF_A_MODEL.search, [*sites, *(rdd.name for rdd in rdds)]))
        if is_of_a_model or any(_OF_DELTA.search(rdd.operator) for rdd in rdds):
            return "", None
        scanned = {
            table
            for rdd in rdds
            if _OF_A_SOURCE.match(rdd.operator)
            if (rdd.call_site.partition(" ")[0], table := self._table(rdd.operator)) not in self._planned
            if table or not _INFERS_SCHEMA.match(rdd.call_site)
        }
        uses_files = (
            None in scanned
            or any(_WRITES_FILES.match(site) or _OF_GLUE.search(site) for site in sites)
            or any(_READS_FILES.fullmatch(rdd.operator) for rdd in rdds)
        )
        if not (tables := sorted(filter(None, scanned), key=repr)):
            return "", RDD_JOB if uses_files else None
        shape, _ = shape_of(Command("fetch", gap=RDD_COLUMNS), Rows().knowing(tables), [], [], is_extended=False)
        return shape.replace("\nplan physical", "\nplan none"), RDD_JOB if uses_files else None
