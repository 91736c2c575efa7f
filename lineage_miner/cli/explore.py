"""The command that draws the graph."""

from __future__ import annotations

import sys
from enum import Enum
from typing import Annotated

import typer

from lineage_miner.cli.asking import AsOf, Declared, Depth, Hints, Store, Version, close, inquire
from lineage_miner.cli.console import note
from lineage_miner.cli.files import Output, write
from lineage_miner.errors import ConfigError


class Drawing(str, Enum):
    HTML = "html"
    MERMAID = "mermaid"
    DOT = "dot"


_SUFFIXES = {".mmd": Drawing.MERMAID, ".mermaid": Drawing.MERMAID, ".md": Drawing.MERMAID}
_SUFFIXES |= {".dot": Drawing.DOT, ".gv": Drawing.DOT, ".html": Drawing.HTML, ".htm": Drawing.HTML, "": Drawing.HTML}


def explore(
    store: Store,
    name: Annotated[str | None, typer.Argument(help="The asset or asset.column to start from.")] = None,
    output: Output = None,
    format_: Annotated[
        Drawing | None, typer.Option("--format", case_sensitive=False, help="By default as --output ends, else html.")
    ] = None,
    depth: Depth = None,
    hints: Hints = False,
    declared: Declared = None,
    as_of: AsOf = None,
    version: Version = None,
) -> None:
    """Write the graph as a page to explore, or as Mermaid or DOT."""
    from lineage_miner.reports import explorer

    suffix = output.suffix.lower() if output else ""
    if (format_ := format_ or _SUFFIXES.get(suffix)) is None:
        raise ConfigError(f"No format ends in {suffix}. End the name in .html, .mmd, .md or .dot, or give --format.")
    if format_ is Drawing.HTML and output is None and sys.stdout.isatty():
        raise ConfigError("The explorer is a web page. Say where to put it: --output lineage.html")
    inquiry = inquire(store, version, as_of, declared)
    text, cut = explorer.explore(inquiry, name, format_.value, depth=depth, hints=hints)
    write(f"```mermaid\n{text}```\n" if (format_, suffix) == (Drawing.MERMAID, ".md") else text, output)
    if output:
        note(f"Wrote {output}.")
    if cut:
        note(cut)
    close(inquiry)
