"""A run's summary, in which every record is accounted for."""

from __future__ import annotations

from lineage_miner.mining.summary import Summary


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def summary_text(summary: Summary, store: str) -> str:
    width = len(f"{summary.records:,}") + 2

    def section(title: str, counts: dict[str, int]) -> list[str]:
        details = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in counts.items())
        return [f"{sum(counts.values()):>{width},} {title}" + (f": {details}" if details else "")]

    origin = f" from {_count(summary.files, 'file')}" if summary.files else ""
    return "\n".join(
        [
            f"Published version {summary.version} of {store}.",
            f"Read {_count(summary.records, 'record')}{origin}; analysed {_count(summary.new_shapes, 'new shape')}.",
            f"{summary.used:>{width},} used",
            *section("set aside", summary.set_aside),
            *section("with gaps", summary.gaps),
        ]
    )
