"""What both logs share."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from lineage_miner.config import Source
from lineage_miner.model import Outcome
from lineage_miner.sources.records import NO_TIME, Record, UnreadableError
from lineage_miner.sources.times import Clock

TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,6})?(?:Z|[-+]\d\d:\d\d)?|\d{6} [ \d]?\d:\d\d:\d\d(?:\.\d{1,6})?"
USE = re.compile(r"use\s+`?([^`;\n]+?)`?\s*;?\s*$", re.IGNORECASE)
PREPARED = re.compile(r"\s*(?:prepare|execute)\s", re.IGNORECASE)
_BANNER = re.compile(
    r"\S.*, Version: .* started with:$|(?i:Tcp port): \d+,? +(?:Unix socket|Named Pipe)|Time\s+Id\s+Command\s+Argument"
)


def has_banner(lines: list[str]) -> bool:
    return bool(_BANNER.match(lines[0]))


def without_banners(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """The server writes three lines about itself whenever it opens the file."""
    for number, line in enumerate(lines, 1):
        if not ((line[0] == "T" or line.endswith("started with:\n")) and _BANNER.match(line)):
            yield number, line


def record(
    text: str, time: str | None, line: int, thread: str | None, account: str | None, source: Source, clock: Clock
) -> Record:
    """Neither log tells of failure as a rule. Both give one statement the same identity."""
    if time is None:
        raise UnreadableError(NO_TIME)
    at = clock.read(re.sub(r"^(\d\d)(\d\d)(\d\d) ", r"20\1-\2-\3 ", time))
    return Record(
        text.strip().removesuffix(";"),
        at,
        line,
        "mysql",
        Outcome.STARTED,
        f"{at // 1_000_000} {thread}",
        connection=thread,
        account=account,
        catalog=source.database or source.schema,
    )
