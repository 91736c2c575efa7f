"""The tables in a folder, their versions and their ages. It needs no Spark."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from lineage_miner.collect.lake_folders import DELTA_LOG, HUDI_FOLDER, ICEBERG_FOLDER, Format, format_of
from lineage_miner.core.errors import InputError
from lineage_miner.core.model import content_id
from lineage_miner.inference.settings import Lake

_ENDINGS = {"parquet": (".parquet", ".parq", ".pq"), "csv": (".csv", ".tsv", ".psv", ".txt", ".tab")}
_OF_FORMATS = (DELTA_LOG, HUDI_FOLDER)
_FIRST_WAVE_BYTES, _WAVE_GROWTH = 64_000, 64


class File(NamedTuple):
    path: str
    size: int
    modified: int
    """Microseconds since 1970."""


class Flaw(NamedTuple):
    """Why a table is a gap. The detail never quotes its content."""

    reason: str
    detail: str


@dataclass(frozen=True)
class Table:
    name: str
    lake: Lake
    format: str
    """`parquet` or `csv`, where `files` are its rows; else `delta`, `table` or `jdbc`."""
    place: str = ""
    files: tuple[File, ...] = ()
    version: str | None = None
    born: int | None = None
    flaw: Flaw | None = None

    @property
    def own_name(self) -> str:
        return f"{self.lake.name}.{self.name}" if self.lake.path and self.lake.name else self.name

    @property
    def size(self) -> float:
        return sum(file.size for file in self.files) if self.files else float("inf")

    def within(self, megabytes: float) -> Table:
        """The table with its oldest files, as far as a budget goes."""
        before = accumulate((file.size for file in self.files), initial=0)
        kept = tuple(file for file, size in zip(self.files, before, strict=False) if size < megabytes * 1e6)
        if len(kept) == len(self.files) or self.format not in _ENDINGS:
            return self
        flaw = Flaw("over_budget", f"only {len(kept):,} of its {len(self.files):,} files were read")
        return replace(self, files=kept, flaw=flaw, version=f"{self.version} {len(kept)}")


def local_files(folder: Path, store: Path | None) -> Iterator[File]:
    """The files under a folder. One that is empty or closed comes as a file of no size, so as not to be missed."""
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        entries = []
    if not entries:
        yield File(f"{folder}/", 0, 0)
    for entry in (entry for entry in entries if entry.name in _OF_FORMATS or not entry.name.startswith((".", "_"))):
        real = Path(entry.path).resolve() if os.path.exists(entry.path) else None  # noqa: PTH110  # it never raises
        if real is None or real == store or (entry.is_symlink() and folder.resolve().is_relative_to(real)):
            continue
        if entry.is_dir():
            yield from local_files(Path(entry.path), store)
        else:
            yield File(entry.path, entry.stat().st_size, entry.stat().st_mtime_ns // 1000)


def tables_in(lake: Lake, root: str, files: Iterable[File]) -> list[Table]:
    """The tables among some files: each folder under the root or under a schema's folder, and each file beside them."""
    members = _members(root, files)
    if DELTA_LOG in members or (members and all(name.startswith("part-") or "=" in name for name in members)):
        raise InputError(f"{root} is one table. Give the folder above it, in which each folder is a table.")
    tables = list(_tables(lake, root, members))
    if not any(table.files or table.format == "delta" for table in tables):
        raise InputError(f"{root}: no table here. Each folder in it should hold one, as Parquet, Delta or CSV.")
    return tables


def _members(folder: str, files: Iterable[File]) -> dict[str, list[File]]:
    """Some files by the name in a folder that each has, or is under."""
    members = defaultdict(list)
    for file in files:
        members[file.path[len(folder) :].lstrip("/").partition("/")[0]].append(file)
    members.pop("", None)
    return dict(sorted(members.items()))


def _format_of(members: dict[str, list[File]]) -> Format | None:
    return format_of(members, lambda: (PurePosixPath(file.path).name for file in members[ICEBERG_FOLDER]))


def _has_tables(folder: str, members: dict[str, list[File]]) -> bool:
    """Whether a folder is a schema's: it is named as Hive names them, or has a table of an open format below it."""
    below = {f"{folder}/{name}": _members(f"{folder}/{name}", files) for name, files in members.items()}
    is_named = folder.endswith(".db") and any(below.values())
    return is_named or any(_format_of(inner) or _has_tables(path, inner) for path, inner in below.items())


def _tables(lake: Lake, folder: str, members: dict[str, list[File]], schema: str = "") -> Iterator[Table]:
    for name, files in members.items():
        inner = _members(place := f"{folder}/{name}", files)
        if not (format_ := _format_of(inner)) and _has_tables(place, inner):
            yield from _tables(lake, place, inner, f"{schema}{name.removesuffix('.db')}.")
        elif format_ in ("iceberg", "hudi"):  # whose folders also hold the files of old versions
            flaw = Flaw("unknown_format", f"it is in the {format_} format, so give it by its name, as a `table`")
            yield Table(schema + name, lake, "parquet", place, version=version_of(files), flaw=flaw)
        elif table := _table(lake, place, files):
            yield replace(table, name=schema + table.name)


def _format(file: File) -> str | None:
    name = PurePosixPath(file.path.lower().removesuffix(".gz"))
    return next((kind for kind, endings in _ENDINGS.items() if name.suffix in endings), None if name.suffix else "")


def _table(lake: Lake, place: str, files: list[File]) -> Table | None:
    name, files = PurePosixPath(place).name, sorted(files, key=lambda file: (file.modified, file.path))
    if files[0].path == place:
        if not _format(files[0]) or name.lower().endswith(".txt"):
            return None
        name = PurePosixPath(name.removesuffix(".gz")).stem
    filled = [file for file in files if file.size]
    table = Table(name, lake, "parquet", place)
    if any(file.path.startswith(f"{place}/{DELTA_LOG}/") for file in files):
        commits = [file for file in filled if f"/{DELTA_LOG}/" in file.path and file.path.endswith(".json")]
        return replace(table, format="delta", version=version_of(sorted(commits)[-1:]), born=files[0].modified)
    for kind in ("parquet", "csv", ""):  # Hive's files have no ending
        if data := tuple(file for file in filled if _format(file) == kind):
            data = tuple(file for file in data if not file.path.lower().endswith(".txt")) or data
            return replace(table, format=kind or "parquet", files=data, version=version_of(data), born=data[0].modified)
    flaw = Flaw("unknown_format", "it has no Parquet, Delta or CSV file") if filled else Flaw("empty", "it has no data")
    return replace(table, version=version_of(files), flaw=flaw)


def version_of(files: Iterable[File]) -> str:
    return f"{content_id(repr(sorted(files)).encode(errors='replace')) % 2**64:x}"


def as_plain_files(table: Table) -> Table:
    """A local Delta table's Parquet files, if they are all there is to it. Opening it in Spark takes a job."""
    from deltalake import DeltaTable

    try:
        delta = DeltaTable(table.place)
        protocol, paths = delta.protocol(), map(unquote, delta.get_add_actions().column("path").to_pylist())
        found = [(path, Path(path).stat()) for path in (f"{table.place}/{path}" for path in sorted(paths))]
    except Exception:  # Spark may know better, and else makes it a gap
        return table
    is_plain = protocol.min_reader_version == 1 or set(protocol.reader_features or "?") <= {"timestampNtz"}
    if not is_plain or not all(f"/{name}=" in path for path, _ in found for name in delta.metadata().partition_columns):
        return table
    files = tuple(File(path, status.st_size, status.st_mtime_ns // 1000) for path, status in found)
    return replace(table, format="parquet", files=files, flaw=None if files else Flaw("empty", "it has no rows"))


def waves(tables: Iterable[Table]) -> list[list[Table]]:
    """The tables in groups, small ones first, so that each scan can look for the rows of all far smaller tables."""
    by_wave = defaultdict(list)
    for table in tables:
        by_wave[sum(table.size > _FIRST_WAVE_BYTES * _WAVE_GROWTH**n for n in range(4))].append(table)
    return [by_wave[wave] for wave in sorted(by_wave)]
