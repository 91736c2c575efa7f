"""The gaps that could change an answer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lineage_miner.phrases import counted, listed
from lineage_miner.reports.rows import Row
from lineage_miner.reports.text import clean

MOST_GAPS = 5


def gap_in_words(gap: Row) -> str:
    if not gap["statements"]:  # it is of a file of code or declarations
        return f"{gap['reason']}: {clean(gap['detail'], 300)}"
    about = f"names {listed(gap['names'], 3)}" if gap["names"] else "could concern any table"
    times = f", {counted(gap['statements'], 'statement')}"
    last = f", last on {gap['last_day']}" if gap["last_day"] else ""
    return f"{gap['reason']} ({clean(gap['detail'], 80) or 'no detail'}) {about}{times}{last}"


def gap_notes(gaps: Sequence[Row]) -> Iterator[str]:
    if gaps:
        yield f"{counted(len(gaps), 'gap')} could change this answer:"
    yield from (f"  {gap_in_words(gap)}" for gap in gaps[:MOST_GAPS])
    if len(gaps) > MOST_GAPS:
        yield "  `lineage-miner gaps` lists them all."
