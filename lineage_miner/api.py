"""`Lineage`, through which notebooks and the command line ask a store their questions."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

import msgspec

from lineage_miner.core.model import DEFAULT_WINDOW_DAYS
from lineage_miner.graph.fields import as_read
from lineage_miner.graph.names import Node
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.graph.times import Moment, minute, moment_of
from lineage_miner.graph.walk import Row
from lineage_miner.questions import columns, consumers, coverage, diff, edges, history, why
from lineage_miner.questions.answer import Answer, RowT, as_rows, columns_of
from lineage_miner.store.reader import StoreReader

if TYPE_CHECKING:
    import pandas as pd
    from pyspark.sql import SparkSession

    from lineage_miner.declared.declarations import Declarations
    from lineage_miner.questions.audit.findings import Audit
    from lineage_miner.questions.passport import Passport

File = str | os.PathLike[str]
Table = TypeVar("Table")


def _as_frame(answer: Answer, lineage: Lineage[Any], as_of: Moment) -> pd.DataFrame:
    frame = answer.to_frame()
    caveats = lineage.caveats(as_of=as_of)
    told = msgspec.to_builtins(answer.attrs)  # `to_parquet` stores them as JSON
    frame.attrs = {"version": lineage.version, "understood": lineage.understood, "caveats": caveats, **told}
    moment, first = moment_of(as_of), lineage.store.published["logs_from"]
    too_early = " ".join(caveats) if moment and first and moment < first else None
    for warning in filter(None, (answer.warning, too_early)):
        warnings.warn(warning, stacklevel=4)
    return frame


def open_rows(
    store: File | StoreReader, version: int | None = None, *, storage_options: dict[str, str] | None = None
) -> Lineage[Answer]:
    """A `Lineage` that answers with lists of dicts, and so needs no pandas."""
    reader = store if isinstance(store, StoreReader) else StoreReader(os.fspath(store), version, storage_options)
    return Lineage(reader, lambda answer, *_: answer)


class Picture(str):
    """The text of an SVG, which a notebook shows as a picture."""

    def _repr_svg_(self) -> str:
        return str(self)

    def __repr__(self) -> str:
        return f"<SVG of {len(self):,} characters>"


class Lineage(Generic[Table]):
    """One version of a store. Every question takes `as_of`, a date or a time, and answers for then.

    A name is an asset or `asset.column`; any unambiguous tail will do.
    """

    def __init__(self, store: StoreReader, as_table: Callable[[Answer, Lineage[Any], Moment], Table]) -> None:
        self.store, self._as_table = store, as_table

    @classmethod
    def open(
        cls,
        store: File,
        version: int | None = None,
        *,
        spark: SparkSession | None = None,
        storage_options: dict[str, str] | None = None,
    ) -> Lineage[pd.DataFrame]:
        """The latest version of a store, or an earlier one. It answers with pandas DataFrames.

        With no `spark`, `store` is a path or a URI, no JVM is started, and `storage_options` go to `deltalake`.
        With it, `store` may also be the `catalog.schema` in which the store's tables are registered.
        """
        if spark is None:
            return Lineage(StoreReader(os.fspath(store), version, storage_options), _as_frame)
        from lineage_miner.store.spark_reader import SessionTables

        location = store if isinstance(store, str) else str(Path(store).absolute())
        return Lineage(StoreReader(location, version, tables=SessionTables(spark, location)), _as_frame)

    def __repr__(self) -> str:
        understood, total = self.understood
        first, last = (self.store.published[end] for end in ("logs_from", "logs_until"))
        logs = f" Logs from {minute(first)} to {minute(last)}." if first and last else ""
        counts = f"Lineage, version {self.version}: {understood:,} of {total:,} statements understood.{logs}"
        return "\n".join([counts, *self.caveats()])

    @property
    def version(self) -> int:
        return self.snapshot().version

    @property
    def understood(self) -> tuple[int, int]:
        """How many of the statements that bear on lineage were wholly understood, and how many there are."""
        return self.snapshot().understood

    def find(self, name: str) -> str:
        """The full name that some tail of a name stands for."""
        return str(self.snapshot().find(name))

    def caveats(self, *, as_of: Moment = None) -> list[str]:
        """Sentences on the times for which there are no logs."""
        return self.snapshot(as_of).caveats()

    def assets(self, search: str = "", *, declared: Iterable[File] = (), as_of: Moment = None) -> Table:
        """The assets, or those with some text in their names, in any letter case. `*` stands for anything."""
        return self._table(columns.assets(self.snapshot(as_of, declared), search), columns.AssetSummary, as_of)

    def consumers(self, name: str | None = None, *, as_of: Moment = None) -> Table:
        """Who reads an asset, a column or a field, or anything, by name or through views."""
        node, needs = (None, bool) if name is None else as_read(self.snapshot(), name)
        rows = consumers.consumers(self.store, node, moment_of(as_of), needs)
        return self._table(rows, consumers.Consumption, as_of)

    def reads(self, name: str | None = None, *, as_of: Moment = None) -> Table:
        """How many statements each consumer ran on each day."""
        node, needs = (None, bool) if name is None else as_read(self.snapshot(), name)
        rows = consumers.daily_reads(self.store, node, moment_of(as_of), needs)
        return self._table(rows, consumers.DailyReads, as_of)

    def upstream(
        self, name: str, *, depth: int | None = None, indirect: bool = False, hints: bool = False, as_of: Moment = None
    ) -> Table:
        """What feeds an asset or a column. `indirect` adds the columns that only filter, join, group or sort."""
        rows = edges.walk(self.snapshot(as_of), name, "upstream", depth, indirect=indirect, hints=hints)
        return self._table(rows, edges.HintedVisit if hints else edges.Visit, as_of)

    def downstream(
        self, name: str, *, depth: int | None = None, indirect: bool = True, hints: bool = False, as_of: Moment = None
    ) -> Table:
        """What an asset or a column feeds. Where a column only decides which rows there are, `column` is missing."""
        rows = edges.walk(self.snapshot(as_of), name, "downstream", depth, indirect=indirect, hints=hints)
        return self._table(rows, edges.HintedVisit if hints else edges.Visit, as_of)

    def edges(self, *, columns: bool = False, hints: bool = False, as_of: Moment = None) -> Table:
        """The valid edges: between assets, or with `columns` between columns."""
        if columns:
            return self._table(edges.column_edges(self.snapshot(as_of), hints=hints), edges.ColumnEdge, as_of)
        return self._table(edges.edges(self.snapshot(as_of), hints=hints), edges.Edge, as_of)

    def hints(self, name: str | None = None, *, as_of: Moment = None) -> Table:
        """What `infer` found, from or to an asset or a column, or anything: with columns, evidence and runners-up."""
        return self._table(edges.hints(self.snapshot(as_of), name), edges.Hint, as_of)

    def schema(self, name: str, *, as_of: Moment = None) -> Table:
        """The columns of an asset, in order, with their types."""
        return self._table(columns.schema(self.snapshot(as_of), name), columns.SchemaColumn, as_of)

    def describe(self, name: str | None = None, *, as_of: Moment = None) -> Table:
        """The owners, descriptions and labels that dbt and declarations give an asset and its columns, or all."""
        return self._table(columns.descriptions(self.snapshot(as_of), name), columns.Description, as_of)

    def why(self, source: str, target: str, *, as_of: Moment = None) -> Table:
        """Each interval in which one asset or column fed another, with its job, runs and masked statement."""
        snapshot = self.snapshot(as_of)
        return self._table(why.why(snapshot, snapshot.find(source), snapshot.find(target)), why.Evidence, as_of)

    def history(self, name: str, *, as_of: Moment = None) -> Table:
        """The changes to an asset or a column, oldest first, each marked breaking or not."""
        rows, unseen = history.history(self.snapshot(as_of), name)
        return self._table(rows, history.HistoryRow, as_of, unseen=unseen)

    def diff(self, start: Moment | int, end: Moment | int, *, as_of: Moment = None) -> Table:
        """What differs between two dates, times or version numbers."""
        ends = [diff.point(self.snapshot(as_of), given) for given in (start, end)]
        rows, unseen = diff.diff(*ends)
        return self._table(rows, history.ChangeRow, as_of, ends, unseen=unseen)

    def versions(self, *, as_of: Moment = None) -> Table:
        """The versions up to this one, oldest first."""
        return self._table(coverage.versions(self.snapshot(as_of)), coverage.Version, None)

    def coverage(self, *, as_of: Moment = None) -> Table:
        """How many statements were used, set aside or not understood; then the days with no logs."""
        return self._table(coverage.coverage(self.snapshot(as_of)), coverage.Coverage, as_of)

    def gaps(self, *, as_of: Moment = None) -> Table:
        """What was seen but not understood, the most frequent first."""
        return self._table(coverage.gaps(self.snapshot(as_of)), coverage.GapSummary, as_of)

    def audit(self, *declared: File, as_of: Moment = None, baseline: File | None = None) -> Table:
        """The findings against some files of declarations, by rank. `attrs` has the `verdict`."""
        from lineage_miner.declared.load import load_declarations
        from lineage_miner.questions.audit.findings import FindingFields

        audit = self.run_audit(load_declarations(map(Path, declared)), as_of=as_of, baseline=baseline)
        blank = dict.fromkeys(columns_of(FindingFields))
        rows = as_rows(
            FindingFields, (blank | (vars(f.evidence) if f.evidence else {}) | vars(f) for f in audit.findings)
        )
        warning = f"The audit may have missed readers. {' '.join(audit.inconclusive)}" if audit.inconclusive else None
        told = {"verdict": audit.verdict, "inconclusive": list(audit.inconclusive), "notes": list(audit.notes)}
        return self._table(rows, FindingFields, as_of, audit, warning, **told)

    def run_audit(
        self,
        declarations: Declarations,
        *,
        as_of: Moment = None,
        baseline: File | None = None,
        accept_all: bool = False,
        today: date | None = None,
    ) -> Audit:
        """The whole audit, from which its reports are made."""
        from lineage_miner.questions.audit.exemptions import read_baseline
        from lineage_miner.questions.audit.run import run_audit

        known = None if baseline is None else read_baseline(Path(baseline))
        moment = moment_of(as_of)
        return run_audit(self.store, declarations, as_of=moment, baseline=known, accept_all=accept_all, today=today)

    def draw(
        self,
        name: str,
        *,
        depth: int | None = None,
        consumers: bool = False,
        hints: bool = False,
        most: int = 40,
        as_of: Moment = None,
    ) -> Picture:
        """What feeds an asset or a column and what it feeds, as at most `most` boxes; and perhaps who reads it."""
        from lineage_miner.reports.diagrams import surroundings
        from lineage_miner.reports.svg import draw

        found = surroundings(self.store, self.snapshot().find(name), moment_of(as_of), depth, consumers, hints)
        return Picture(draw(*found, most=max(most, 1)))

    def impact(
        self,
        *what: File,
        dialect: str | None = None,
        database: str | None = None,
        schema: str | None = None,
        base: File | None = None,
        declared: Iterable[File] = (),
        as_of: Moment = None,
    ) -> Table:
        """What a change reaches, by owner. `what` are assets and columns; or SQL, files of it and dbt manifests.

        A manifest is held against production's last mined one, or against `base`. `attrs` has the `verdict`, the
        `changes`, the `doubts`, what was `assumed`, dbt's `select` and `full_refresh`, and a `summary` in Markdown.
        """
        from lineage_miner.questions.impact import impact_of
        from lineage_miner.questions.impact.reach import Affected
        from lineage_miner.reports.impact import as_markdown

        found = impact_of(self.snapshot(as_of, declared), what, dialect, database, schema, base)
        is_unsure = found.verdict == "inconclusive"
        warning = "\n".join(["It may affect more than is seen:", *found.doubts]) if is_unsure else None
        told: Row = {"verdict": found.verdict, "changes": found.changes or [], "doubts": found.doubts}
        told |= {
            "gaps": found.gaps,
            "assumed": found.assumed,
            "select": found.select,
            "full_refresh": found.full_refresh,
        }
        summary = as_markdown(found, " ".join(repr(self).splitlines()))
        return self._table(found.affected, Affected, as_of, found, warning, **told, summary=summary)

    def root_cause(self, name: str, since: Moment, *, as_of: Moment = None) -> Table:
        """What changed upstream of a table or column `since` it was last right, the likeliest cause first."""
        from lineage_miner.questions.root_cause import Cause, root_cause

        rows, gaps, unseen = root_cause(self.snapshot(as_of), name, since)
        return self._table(rows, Cause, as_of, gaps=gaps, unseen=unseen)

    def sensitive(
        self, name: str | None = None, *, label: str | None = None, declared: Iterable[File] = (), as_of: Moment = None
    ) -> Table:
        """Every place and consumer that a column reaches; or all labelled ones, of an asset or of the store."""
        from lineage_miner.questions.sensitive import Place, sensitive

        found = sensitive(self.snapshot(as_of, declared), name, label)
        warning = f"The values may reach more than is seen. {' '.join(found.doubts)}" if found.doubts else None
        told = {"gaps": found.gaps, "doubts": found.doubts, "assumed": found.assumed}
        return self._table(found.places, Place, as_of, found, warning, **told)

    def check(self, *rules: File, declared: Iterable[File] = (), as_of: Moment = None) -> Table:
        """The verdict on each rule in some files. `attrs` has the `verdict` on all."""
        from lineage_miner.questions.check import RuleResult, check, load_rules, overall

        rows = check(self.snapshot(as_of, declared), load_rules(map(Path, rules)))
        return self._table(rows, RuleResult, as_of, verdict=overall(rows))

    def housekeeping(
        self, *, days: int = DEFAULT_WINDOW_DAYS, declared: Iterable[File] = (), as_of: Moment = None
    ) -> Table:
        """Unused tables and columns, dead branches and duplicate pipelines, by the last `days` of the logs."""
        from lineage_miner.questions.housekeeping import ClaimRow, housekeeping

        found = housekeeping(self.snapshot(as_of, declared), days)
        told = {key: value for key, value in found._asdict().items() if key != "claims"}
        return self._table(found.claims, ClaimRow, as_of, found, **told)

    def drift(
        self,
        *code: File,
        dialect: str | None = None,
        database: str | None = None,
        schema: str | None = None,
        agreeing: bool = False,
        as_of: Moment = None,
    ) -> Table:
        """Where the logs disagree with some dbt manifests, SQL files or folders. `agreeing` adds the other edges."""
        from lineage_miner.questions.drift import AGREES, Drift, code_in_production, drift

        snapshot = self.snapshot(as_of)
        found = drift(snapshot, code_in_production(snapshot, map(Path, code), dialect, database, schema))
        return self._table((row for row in found if agreeing or row["status"] != AGREES), Drift, as_of, found)

    def passport(self, name: str, *, declared: Iterable[File] = (), as_of: Moment = None) -> Passport:
        """All that is known of an asset, as `describe NAME --format json` gives it."""
        from lineage_miner.questions.passport import passports

        snapshot = self.snapshot(as_of, declared)
        asset = snapshot.find(name).asset
        return passports(snapshot, [asset])[asset]

    def explore(
        self,
        name: str | None = None,
        *,
        format: Literal["html", "mermaid", "dot"] = "html",
        depth: int | None = None,
        hints: bool = False,
        declared: Iterable[File] = (),
        as_of: Moment = None,
    ) -> str:
        """The text of a page that needs no network, or of a diagram. It warns if it holds only a part."""
        from lineage_miner.reports.explorer import explore

        text, cut = explore(self.snapshot(as_of, declared), name, format, depth=depth, hints=hints)
        if cut:
            warnings.warn(cut, stacklevel=2)
        return text

    def freeze(self, name: str, *, as_of: Moment = None) -> Row:
        """The manifest of what an asset was built from, ready for `json.dump`."""
        from lineage_miner.questions.release import freeze

        return freeze(self.snapshot(as_of), name).to_dict()

    def verify(self, manifest: File | Row, *, keep_days: int | None = None, as_of: Moment = None) -> Row:
        """What has changed or expired since a manifest was frozen: its `verdict`, `findings` and `doubts`."""
        from lineage_miner.questions.release import read_manifest, verify

        return verify(self.snapshot(as_of), read_manifest(manifest), keep_days).to_dict()

    def snapshot(self, as_of: Moment = None, declared: Iterable[File] = ()) -> Snapshot:
        """This version at one time, which is what each question is asked of."""
        return Snapshot(self.store, as_of, map(Path, declared))

    def _node(self, name: str | None) -> Node | None:
        return None if name is None else self.snapshot().find(name)

    def _table(
        self,
        rows: Iterable[RowT],
        row_type: type[RowT],
        as_of: Moment,
        whole: object = None,
        warning: str | None = None,
        **attrs: object,
    ) -> Table:
        return self._as_table(Answer(rows, row_type, whole, warning, attrs), self, as_of)
