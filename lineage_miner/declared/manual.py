"""Manual lineage: assets and edges that no log shows, typed into YAML."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lineage_miner.core.errors import ConfigError
from lineage_miner.core.model import DAY, DECLARED, Day, Time
from lineage_miner.core.yaml import Date, Labels, Name, Section, Text, Texts, YamlFile
from lineage_miner.store.state import day_of
from lineage_miner.store.tables import ChangeNoteRow, DbtNodeRow, DescriptionRow, DesignedEdgeRow, DesignGapRow

FOR_TARGET = ", for target "
"""Stands between a dbt project and its target in an origin, so that a developer's manifest is not production's."""
_EXAMPLE = "conf/assets.yaml"


@dataclass
class DeclaredLineage:
    """The rows that one file of code or manual lineage gives the store."""

    file: str
    origin: str
    """A later file of the same origin replaces it."""
    made_at: str = ""
    dialect: str | None = None
    """That of a dbt project's models."""
    designed_edges: list[DesignedEdgeRow] = field(default_factory=list)
    descriptions: list[DescriptionRow] = field(default_factory=list)
    design_gaps: list[DesignGapRow] = field(default_factory=list)
    change_notes: list[ChangeNoteRow] = field(default_factory=list)
    dbt_nodes: list[DbtNodeRow] = field(default_factory=list)

    def succeeds(self, origin: str, built: set[tuple[str, str]]) -> bool:
        """Whether it replaces an earlier file, given that one's jobs and the tables that they build.

        A manifest whose target cannot be told to be the same still does, if none of the models in both has moved.
        """
        if origin == self.origin or origin.partition(FOR_TARGET)[0] != self.origin.partition(FOR_TARGET)[0]:
            return origin == self.origin
        own = {(row.job, row.target) for row in self.designed_edges}
        before, now = (
            {(job, table.lower()) for job, table in each if job.startswith("model.")} for each in (built, own)
        )
        in_both = {job for job, _ in before} & {job for job, _ in now}
        return bool(in_both) and in_both == {job for job, _ in before & now}


@dataclass(frozen=True, kw_only=True)
class _Described(Section):
    description: str | None = None
    terms: Texts = ()
    tags: Texts = ()
    sensitivity: Labels | None = None
    sources: Texts = ()


@dataclass(frozen=True, kw_only=True)
class Column(_Described):
    def __post_init__(self) -> None:
        if wrong := [source for source in self.sources if not all(source.rpartition("."))]:
            raise ConfigError(f"Write the source {wrong[0]!r} of a column as asset.column.")


@dataclass(frozen=True, kw_only=True)
class ChangeNote(Section):
    date: Date
    reason: Text
    migration: Text | None = None
    column: Text | None = None


@dataclass(frozen=True, kw_only=True)
class Asset(_Described):
    name: Text
    type: Text | None = None
    owner: Text | None = None
    review_by: Date | None = None
    since: Date | None = None
    columns: dict[Name, Column] = field(default_factory=dict)
    changes: tuple[ChangeNote, ...] = ()

    def __post_init__(self) -> None:
        has_edges = self.sources or any(column.sources for column in self.columns.values())
        if has_edges and not (self.owner and self.review_by):
            raise ConfigError("No log keeps its sources true, so it needs an `owner` and a `review_by` date.")


@dataclass(frozen=True)
class Assets(Section):
    assets: tuple[Asset, ...] = ()


def manual_lineage(path: Path) -> DeclaredLineage:
    file, lineage, seen = YamlFile.read(path), DeclaredLineage(str(path), str(path)), set()
    for index, asset in enumerate(file.to(Assets, _EXAMPLE).assets):
        if asset.name.lower() in seen:
            raise file.error(("assets", index), f"{asset.name} is listed twice. Join the two entries.")
        seen.add(asset.name.lower())
        since = Time(day_of(asset.since) * DAY) if asset.since else None
        place = {"line": file.line("assets", index), "valid_from": since}
        lineage.descriptions += (row._replace(**place) for row in _descriptions(asset))  # type: ignore[arg-type]
        lineage.designed_edges += (row._replace(**place) for row in dict.fromkeys(_edges(asset)))  # type: ignore[arg-type]
        for number, note in enumerate(asset.changes):
            row = ChangeNoteRow(asset.name, note.column, Day(day_of(note.date)), note.reason, note.migration)
            lineage.change_notes.append(row._replace(line=file.line("assets", index, "changes", number)))
    return lineage


def _descriptions(asset: Asset) -> Iterator[DescriptionRow]:
    for column, said in ((None, asset), *asset.columns.items()):
        labels = list(said.terms), list(said.tags), said.sensitivity
        yield DescriptionRow(asset.name, column, asset.type, asset.owner, said.description, *labels)


def _edges(asset: Asset) -> Iterator[DesignedEdgeRow]:
    review_by = Day(day_of(asset.review_by)) if asset.review_by else None
    edge = DesignedEdgeRow("", asset.name, DECLARED, asset.name, owner=asset.owner, review_by=review_by)
    yield from (edge._replace(source=source) for source in asset.sources)
    for name, column in asset.columns.items():
        for source, _, source_column in (source.rpartition(".") for source in column.sources):
            yield edge._replace(source=source)
            yield edge._replace(source=source, source_column=source_column, target_column=name, how="transformation")
