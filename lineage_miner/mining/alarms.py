"""What makes a run of `mine` count as failed: too little is understood, or a source has gone quiet."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from pyspark.sql import functions as F

from lineage_miner.mining.inputs import remote_stamps
from lineage_miner.mining.summary import Summary
from lineage_miner.mining.survey import Survey
from lineage_miner.mining.withdrawal import Withdrawal
from lineage_miner.model import DAY, HOUR
from lineage_miner.phrases import counted
from lineage_miner.store.draft import Draft
from lineage_miner.store.frames import from_day


def with_alarms(summary: Summary, draft: Draft, survey: Survey) -> Summary:
    limits = survey.config.alarms
    low = _low_coverage(summary, draft, limits.coverage_floor) if limits.coverage_floor else ()
    quiet = _quiet_sources(draft, survey, limits.max_quiet_hours) if limits.max_quiet_hours else ()
    return replace(summary, alarms=(*low, *quiet))


def _low_coverage(summary: Summary, draft: Draft, floor: float) -> Iterator[str]:
    used, gaps, which = summary.used, sum(summary.gaps.values()), "that this run added"
    if not used + gaps and draft.state.logs:  # or a scheduler's second try would always pass
        days = draft.read("coverage").where(from_day(draft.state.logs[1] // DAY - 1))
        counts: dict[str, int] = dict(days.groupBy("status").agg(F.sum("statements")).collect())
        used, gaps, which = counts.get("used", 0), counts.get("gap", 0), "of the logs' last two days"
    if used + gaps and used / (used + gaps) < floor:
        yield f"Understood {used:,} of the {counted(used + gaps, 'statement')} {which}; `coverage_floor` is {floor:g}."


def _quiet_sources(draft: Draft, survey: Survey, most_hours: float) -> Iterator[str]:
    # A stray date in the future must not keep its source alive.
    last = F.when(F.col("last_at").isNotNull(), F.unix_micros(F.least("last_at", "mined_at")))
    ends: dict[str, int | None] = dict(draft.read("files").groupBy("file").agg(F.max(last)).collect())
    for source, files, stamps in survey.sources:
        listed = remote_stamps(draft.spark, source.label) if files is None else stamps
        names, named = {name.removeprefix("file:") for name in listed}, Withdrawal((source.label,))
        own = [end for file, end in ends.items() if file in names or named.covers(file)]
        if not own:  # code and declarations have no times
            continue
        if not any(own):
            yield f"{source.label} has given no statement with a time."
        elif (hours := (draft.started_at - max(filter(None, own))) / HOUR) > most_hours:
            yield f"{source.label} has been quiet for {hours:,.1f} hours; `max_quiet_hours` is {most_hours:g}."
