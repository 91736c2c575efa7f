"""Answers that go to a file as well as to standard output."""

from __future__ import annotations

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console, RenderableType

from lineage_miner.cli.console import show
from lineage_miner.errors import ConfigError

_FILE_WIDTH = 160


class Report(str, Enum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"
    HTML = "html"


Output = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="By default, standard output.")]
SUFFIXES = {".json": Report.JSON, ".csv": Report.CSV, ".md": Report.MARKDOWN, ".html": Report.HTML}


def write(text: str, file: Path | None) -> None:
    """With no file, to standard output."""
    if file is None:
        print(text, end="")
        return
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8", newline="")
    except OSError as error:
        raise ConfigError(f"{file} cannot be written: {error.strerror}.") from None


def show_or_write(renderable: RenderableType, file: Path | None) -> None:
    if file is None:
        show(renderable)
    else:
        write(plain_text(renderable), file)


def plain_text(renderable: RenderableType) -> str:
    """What a terminal would show, without colours."""
    console = Console(width=_FILE_WIDTH, color_system=None)
    with console.capture() as captured:
        console.print(renderable)
    return captured.get()
