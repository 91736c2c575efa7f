"""A run's summary, in which every record is accounted for."""

from __future__ import annotations

from lineage_miner.mining.summary import Summary
from lineage_miner.phrases import counted


def summary_text(summary: Summary, store: str) -> str:
    width = len(f"{summary.records:,}") + 2

    def section(title: str, counts: dict[str, int]) -> list[str]:
        details = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in counts.items())
        return [f"{sum(counts.values()):>{width},} {title}" + (f": {details}" if details else "")]

    lines = [f"Published version {summary.version} of {store}. {summary.note}"]
    if summary.files_already_mined:
        lines.append(f"Passed over {counted(summary.files_already_mined, 'file')} already mined.")
    if summary.records or summary.files:
        origin = f" from {counted(summary.files, 'file')}" if summary.files else ""
        lines += [
            f"Read {counted(summary.records, 'record')}{origin}; analysed {counted(summary.new_shapes, 'new shape')}.",
            f"{summary.used:>{width},} used",
            *section("set aside", summary.set_aside),
            *section("with gaps", summary.gaps),
        ]
    return "\n".join(lines)
