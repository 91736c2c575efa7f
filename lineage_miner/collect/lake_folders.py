"""Finding the tables under a folder or a bucket, at any depth."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from pyarrow import fs

from lineage_miner.assets.locations import cleaned, without_credentials
from lineage_miner.config import is_local
from lineage_miner.core.errors import ConfigError
from lineage_miner.sources.files import local_path

Format = Literal["delta", "iceberg", "hudi"]
DELTA_LOG, ICEBERG_FOLDER, HUDI_FOLDER = "_delta_log", "metadata", ".hoodie"
ICEBERG_FILE = re.compile(r"v?(\d*).*\.metadata\.json(?:\.gz)?")
_OF_A_STORE = {"versions", "statements", "shapes", "column_edges"}
_OF_A_TABLE = re.compile(r"_.*|.*=.*|data|metadata|\w\w")
"""The folders in which a table keeps its own files."""
_REQUESTS_AT_ONCE = 16
_Given = TypeVar("_Given")
_Made = TypeVar("_Made")


class File(NamedTuple):
    name: str
    size: int
    modified: int
    """Microseconds since 1970."""

    def __str__(self) -> str:
        return f"{self.name} {self.size} {self.modified}"


class TableFolder(NamedTuple):
    path: str
    """From the lake's root, with a slash at its end unless it is the root."""
    format: Format | None
    """None for a folder that cannot be listed, and so may hold any tables."""


class LakeFolder:
    """The files under one root. A bucket is reached through deltalake, with the credentials of the environment."""

    def __init__(self, uri: str) -> None:
        self.is_local = is_local(uri)
        if not uri or (not self.is_local and without_credentials(uri) != uri):
            raise ConfigError("Write it as lake+FOLDER or lake+s3://BUCKET/FOLDER, with no keys and no parameters.")
        self.uri = f"{(os.path.normpath(local_path(uri)) if self.is_local else uri).rstrip('/')}/"
        if self.is_local:
            self._files, self._root = fs.LocalFileSystem(), self.uri
        else:
            from deltalake.fs import DeltaStorageHandler

            self._files, self._root = fs.PyFileSystem(DeltaStorageHandler(self.uri)), ""

    def location(self, path: str = "") -> str:
        return location_of(self.uri + path)

    def listing(self, path: str) -> tuple[list[str], list[File]]:
        """The folders and the files in a folder."""
        found = self._files.get_file_info(fs.FileSelector(self._root + path))
        return sorted(it.base_name for it in found if it.type == fs.FileType.Directory), _files(found)

    def existing(self, paths: Iterable[str]) -> list[File]:
        return _files(self._files.get_file_info([self._root + path for path in paths]))

    def opened(self, path: str) -> Any:
        return self._files.open_input_file(self._root + path)

    def read(self, path: str) -> bytes:
        with self.opened(path) as file:
            content: bytes = file.read()
        return content

    def each(self, function: Callable[[_Given], _Made], given: Iterable[_Given]) -> list[_Made]:
        """The function's results, worked out side by side where each waits for the network."""
        if self.is_local:
            return list(map(function, given))
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return list(pool.map(function, given))

    def tables(self) -> Iterator[TableFolder]:
        """Every table, shallow ones first. A store of lineage is left out. Raises if the root cannot be listed."""
        level, seen = [""], set[str]()
        while level:
            found = self.each(self._look_into, level)
            yield from (table for table, _ in found if table)
            level = [path for _, below in found for path in below]
            if self.is_local:  # links may lead in a circle
                real = {str(Path(self.uri, path).resolve()): path for path in reversed(level)}
                level = sorted(path for place, path in real.items() if place not in seen)
                seen.update(real, [str(Path(self.uri).resolve())])

    def _look_into(self, path: str) -> tuple[TableFolder | None, list[str]]:
        """The table that a folder is, and the folders in it that may hold others."""
        try:
            folders, _ = self.listing(path)
            format_ = format_of(folders, lambda: [file.name for file in self.listing(path + ICEBERG_FOLDER)[1]])
        except Exception:  # each kind of storage has its own errors
            if not path:
                raise
            return TableFolder(path, None), []
        if _OF_A_STORE.issubset(folders):
            return None, []
        below = (name for name in folders if name[0] != "." and not (format_ and _OF_A_TABLE.fullmatch(name)))
        return TableFolder(path, format_) if format_ else None, [f"{path}{name}/" for name in below]


def location_of(uri: str) -> str:
    """A folder's location as the store has it."""
    if not is_local(uri):
        return cleaned(re.sub(r"^s3[an]:", "s3:", uri.rstrip("/")))
    return cleaned(f"file:{os.path.normpath(local_path(uri))}")


def format_of(folders: Collection[str], metadata: Callable[[], Iterable[str]]) -> Format | None:
    """The format of the table that has these folders. `metadata` gives the files in Iceberg's.

    >>> format_of(["data", "metadata"], lambda: ["v1.metadata.json"]), format_of(["metadata"], lambda: ["a.json"])
    ('iceberg', None)
    """
    if DELTA_LOG in folders:  # also where UniForm keeps Iceberg's metadata beside it
        return "delta"
    if HUDI_FOLDER in folders:
        return "hudi"
    return "iceberg" if ICEBERG_FOLDER in folders and any(map(ICEBERG_FILE.fullmatch, metadata())) else None


def metadata_number(file: str) -> int:
    """The place of one of Iceberg's metadata files among its table's."""
    found = ICEBERG_FILE.fullmatch(file.rpartition("/")[2])
    return int(found[1] or 0) if found else 0


def _files(found: list[fs.FileInfo]) -> list[File]:
    return sorted(File(it.base_name, it.size, (it.mtime_ns or 0) // 1000) for it in found if it.is_file)
