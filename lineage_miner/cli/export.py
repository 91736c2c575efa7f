"""The command that hands the graph to a catalog."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from lineage_miner.cli.asking import AsOf, Store, Version, open_graph
from lineage_miner.cli.console import note
from lineage_miner.cli.files import write
from lineage_miner.errors import ConfigError, LineageError
from lineage_miner.phrases import counted

KEY_VARIABLE = "OPENLINEAGE_API_KEY"
_TIMEOUT_SECONDS = 30.0


def export(
    store: Store,
    to: Annotated[
        str | None, typer.Option(metavar="FILE|URL", help=f"By default, standard output. A URL gets ${KEY_VARIABLE}.")
    ] = None,
    namespace: Annotated[
        list[str] | None,
        typer.Option(metavar="[PREFIX=]NAME", help="The namespace of tables, as in prod=snowflake://org-account."),
    ] = None,
    as_of: AsOf = None,
    version: Version = None,
) -> None:
    """Write the graph as OpenLineage events, or post them to a catalog."""
    from lineage_miner.reports.openlineage import events

    namespaces = {start: name for start, _, name in (each.rpartition("=") for each in namespace or ())}
    if "" in namespaces.values():
        raise ConfigError("--namespace needs a name, as in prod=snowflake://org-account.")
    lines = [json.dumps(event) + "\n" for event in events(open_graph(store, version), namespaces, as_of=as_of)]
    if to and "://" in to:
        _post(lines, to)
    else:
        write("".join(lines), None if to is None else Path(to))
    note(f"Exported {counted(len(lines), 'event')}.")


def _post(lines: list[str], url: str) -> None:
    from lineage_miner.reports.posting import post

    if not url.lower().startswith(("http://", "https://")):
        raise ConfigError("--to takes a local file, or an address that starts with https:// or http://.")
    key = os.environ.get(KEY_VARIABLE, "").strip()
    for sent, line in enumerate(lines):
        if problem := post(url, line.encode(), _TIMEOUT_SECONDS, {"Authorization": f"Bearer {key}"} if key else {}):
            raise LineageError(f"The endpoint took {sent} of {len(lines)} events: {problem}.")
