"""The two kinds of log format. Each format is one file that makes one of these, and one line in `registry`."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lineage_miner.config import Source
from lineage_miner.sources.records import Results
from lineage_miner.sources.tables import Row
from lineage_miner.sources.times import Clock

if TYPE_CHECKING:
    from lineage_miner.sources.exports import Export


@dataclass(frozen=True)
class TextFormat:
    """A log whose lines make sense only in their order, so that each file is read whole."""

    name: str
    """Its first word is what `--log-format` takes."""
    recognise: Callable[[list[str], Source], Hashable | None]
    """From a file's first lines: None if it is of another format, else whatever `read` needs to know of it."""
    read: Callable[[Iterable[str], Any, Source], Results]


@dataclass(frozen=True)
class TableFormat:
    """A log of rows, which may come as CSV, JSON, Parquet or Delta, or from a catalog table or a JDBC query."""

    name: str
    recognise: Callable[[set[str]], bool]
    """From the plain names of the columns."""
    columns: Callable[[Sequence[str], Source], list[str]]
    """Those of a header that it reads. Refuses a header that lacks what it needs."""
    read: Callable[[Iterable[Row], Source, Clock], Results]
    together: Callable[[Sequence[str]], list[str]] = lambda header: []
    """Where one statement takes several rows, the columns of a header that those rows agree on."""
    export: Export | None = None
    """Where that is all there is to reading it."""
