"""The folder that a collector writes into, and the summary of what it wrote."""

from __future__ import annotations

import fnmatch
import hashlib
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import TextIO

from lineage_miner.core.errors import ConfigError, cannot_write
from lineage_miner.store.tables import CommitRow

_NAME_LENGTH = 100


@dataclass(frozen=True)
class Missing:
    """Something that the login could not list."""

    what: str
    remedy: str


@dataclass
class Collected:
    """What a run of `collect` wrote."""

    files: list[str] = field(default_factory=list)
    found: dict[str, int] = field(default_factory=Counter)
    """The number of things of each kind, such as `table` or `statement`."""
    missing: list[Missing] = field(default_factory=list)
    """With any of these, the export is partial."""


@dataclass
class Folder:
    path: Path
    since: datetime | None = None
    """From when to fetch the query history. With None, the earlier files tell."""
    mined: Sequence[str] = ()
    """The names of earlier files that a store has taken in, and that the folder no longer holds."""
    listings: Sequence[CommitRow] = ()
    """How far that store has read each table's history."""
    collected: Collected = field(default_factory=Collected)

    def files(self, source: str, kind: str) -> list[Path]:
        """What earlier runs wrote of one source and kind, oldest first."""
        pattern = f"{file_stem(source)}-{kind}-[0-9]*"
        return sorted({*self.path.glob(pattern), *(self.path / name for name in fnmatch.filter(self.mined, pattern))})

    @contextmanager
    def new_file(self, source: str, kind: str, suffix: str, at: datetime | None = None) -> Iterator[TextIO]:
        """A file that only its owner can read. It takes its name once it is whole, and is left out if it is empty.

        The name tells one `source`, such as a server's database, from all others, and ends in the time `at`.
        """
        stamp = (at or datetime.now(timezone.utc)).strftime("%Y%m%dT%H%M%S.%fZ")
        name = self.path / f"{file_stem(source)}-{kind}-{stamp}{suffix}"
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            handle, draft = tempfile.mkstemp(prefix=".", dir=self.path)  # mining passes over a name with a dot
        except OSError as error:
            raise ConfigError(cannot_write(self.path, error.strerror or "")) from None
        try:
            with os.fdopen(handle, "w", encoding="utf-8", errors="replace", newline="") as file:
                yield file
            if Path(draft).stat().st_size:
                self.collected.files.append(str(Path(draft).replace(name)))
        finally:
            Path(draft).unlink(missing_ok=True)


def file_stem(source: str) -> str:
    """A name for any file system. The hash keeps apart those that differ only in case or in signs.

    >>> file_stem("postgres db.example.com:5432/shop")[:-8]
    'postgres-db.example.com-5432-shop-'
    """
    readable = re.sub(r"[^A-Za-z0-9_.]+", "-", source)[:_NAME_LENGTH].strip("-_.")
    return f"{readable}-{hashlib.sha256(source.encode(errors='replace')).hexdigest()[:8]}"
