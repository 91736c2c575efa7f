"""Choosing and running the collector for a URL.

A collector is a module of this package with a function `collect(url: str, folder: Folder) -> None`. It imports its
client at the top, and turns the client's errors into an InputError that has the remedy and no password.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import datetime
from importlib import import_module
from pathlib import Path

from lineage_miner.assets.locations import cleaned
from lineage_miner.collect.catalog import query
from lineage_miner.collect.folder import Collected, Folder
from lineage_miner.collect.urls import parse_url
from lineage_miner.core.errors import ConfigError, SetupError
from lineage_miner.store.tables import CommitRow

_BY_HAND = ("athena", "clickhouse", "redshift", "sqlserver", "trino")
"""These have a query, and no collector."""
_COLLECTORS = {"postgresql": "postgres", "postgres": "postgres", "mysql": "mysql", "mariadb": "mysql"} | {
    name: name for name in ("snowflake", "bigquery", "databricks", "lake", *_BY_HAND)
}
"""For each scheme, the name of its module, which is also that of its extra and starts those of its queries."""
_SCHEME = re.compile(r"\s*([a-z]+)(?:\+|://)", re.IGNORECASE)


def is_collected(path: str) -> bool:
    """Whether a path is a URL that some collector takes."""
    return bool((found := _SCHEME.match(path)) and found[1].lower() in _COLLECTORS)


def _collector(url: str) -> str:
    if not ((found := _SCHEME.match(url)) and is_collected(url)):
        raise ConfigError(
            f"The URL must start with one of these schemes: {', '.join(_COLLECTORS)}. "
            "An example is postgresql://USER@HOST:5432/DATABASE"
        )
    return _COLLECTORS[found[1].lower()]


def catalog_query(url: str) -> str:
    """The query that lists the catalog of a URL's engine. It needs no client and no connection."""
    if (name := _collector(url)) == "lake":
        raise ConfigError("A lake has no query: its tables' own files are read. Give --output DIR instead.")
    return query(f"{name}_catalog")


def shown(url: str) -> str:
    """A URL without its secrets."""
    return f"lake+{cleaned(url.partition('+')[2])}" if _collector(url) == "lake" else str(parse_url(url))


def collect(
    url: str,
    output: str | Path,
    since: datetime | None = None,
    mined: Sequence[str] = (),
    listings: Sequence[CommitRow] = (),
) -> Collected:
    """Write what a service knows into a folder, as files that `mine` reads, and return what was written."""
    if (name := _collector(url)) in _BY_HAND:
        raise ConfigError(
            f"Export this catalog by hand, with the query of: lineage-miner collect {name}:// --show-query"
        )
    try:
        collector = import_module(f"{__package__}.{name}")
    except ImportError:
        raise SetupError(
            f'The client for this URL is not installed. In the folder of lineage-miner, run: pip install ".[{name}]"'
        ) from None
    folder = Folder(Path(output).expanduser(), since, mined, listings)
    collector.collect(url, folder)
    return folder.collected
