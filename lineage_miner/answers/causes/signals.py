"""What is out of the ordinary in the runs of a job: failures, timing, code versions and the rows written."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from datetime import date, datetime, timedelta
from itertools import pairwise
from statistics import median_low
from typing import Literal, NamedTuple

from lineage_miner.graph.times import minute, span
from lineage_miner.graph.walk import Row

Kind = Literal[
    "logic", "source", "schema", "schedule", "code_version", "failed_run", "missing_run", "late_run", "rows",
    "failed_check", "gap",
]  # fmt: skip
_ONE_RUN = timedelta(minutes=5)
_RETRY = timedelta(hours=1)
_WEEK = timedelta(7)
_REMEMBERED, _LEAST_TO_JUDGE_BY = 9, 3
_JUMP = 0.2
_LEAST_ROWS = 5


class Suspect(NamedTuple):
    asset: str
    at: datetime
    kind: Kind
    change: str
    weight: float
    """How likely such a thing is to be the cause, before its place in the graph is considered."""
    job: str | None = None
    column: str | None = None
    before: str | None = None
    after: str | None = None
    until: datetime | None = None
    """For an absence, when it ended. It needs no later run to carry it downstream."""


def executions(runs: list[Row]) -> list[Row]:
    """The statements of one job on one asset, with those that follow at once taken together."""
    found: list[Row] = []
    for run in runs:
        if found and run["at"] - found[-1]["at"] < _ONE_RUN:
            counts = [each["rows_written"] for each in (found[-1], run) if each["rows_written"] is not None]
            found[-1] |= {
                "rows_written": sum(counts) if counts else None,
                "commit": run["commit"] or found[-1]["commit"],
            }
        else:
            found.append(dict(run))
    return found


def failures(failed: list[Row], runs: list[Row], until: datetime) -> Iterator[Suspect]:
    """One for each stretch of failures between two good runs."""
    told: set[datetime] = set()
    for failure in failed:
        at = failure["at"]
        mended = next((run["at"] for run in runs if run["at"] > at), until)
        if mended not in told:
            told.add(mended)
            is_retried = mended != until and mended - at <= _RETRY
            count = sum(at <= other["at"] <= mended for other in failed)
            words = "run failed" if count == 1 else f"{count} statements failed"
            words += ", and none has succeeded since" if mended == until else f"; it next succeeded on {minute(mended)}"
            yield Suspect(
                failure["target"], at, "failed_run", words, 0.2 if is_retried else 0.8, failure["job"], until=mended
            )


def timing(runs: list[Row], until: datetime, no_logs: Collection[date]) -> Iterator[Suspect]:
    """Runs that came late or not at all, by the rhythm of those before them."""
    times = [run["at"] for run in runs]
    for index, (last, then) in enumerate(pairwise([*times, until])):
        gaps = [later - earlier for earlier, later in pairwise(times[max(0, index - _REMEMBERED) : index + 1])]
        if len(gaps) < _LEAST_TO_JUDGE_BY:
            continue
        period = median_low(gaps)
        leeway = max(period / 48, _ONE_RUN, 4 * median_low(abs(gap - period) for gap in gaps))
        if leeway > period / 2:  # it keeps no schedule
            continue
        due = last + period
        while due < then and (due.date() in no_logs or _rests_then(times, due, period)):
            due += period
        if then - due > leeway:
            has_come = index + 1 < len(times)
            asset, job = runs[0]["target"], runs[0]["job"]
            if has_come and then - due < period - leeway:
                yield Suspect(asset, due, "late_run", f"ran {span(then - due)} late", 0.35, job, until=then)
            else:
                words = f"the next came on {minute(then)}" if has_come else "none has come since"
                yield Suspect(
                    asset, due, "missing_run", f"a run was due and is missing; {words}", 0.75, job, until=then
                )


def _rests_then(times: list[datetime], due: datetime, period: timedelta) -> bool:
    """At weekends or at night: it did not run at that time a week before either; or, with no such past, a day."""
    cycles = (cycle for cycle in (_WEEK, timedelta(1)) if period < cycle * 0.6 and times[0] < due - cycle)
    cycle = next(cycles, None)
    return cycle is not None and all(abs(at - (due - cycle)) > period / 2 for at in times)


def code_versions(runs: list[Row]) -> Iterator[Suspect]:
    told = [run for run in runs if run["commit"]]
    changes = [(old, new) for old, new in pairwise(told) if old["commit"] != new["commit"]]
    is_routine = len(changes) > max(2, len(told) / 3)  # a shared repository moves on every day
    for old, new in changes:
        words, weight = "its code has another commit", 0.25 if is_routine else 0.7
        yield Suspect(
            new["target"], new["at"], "code_version", words, weight, new["job"], None, old["commit"], new["commit"]
        )


def jumps(runs: list[Row]) -> Iterator[Suspect]:
    """The first run of each stretch that wrote far more or fewer rows than those before it."""
    counted = [run for run in runs if run["rows_written"] is not None]
    for index, run in enumerate(counted):
        earlier = [each["rows_written"] for each in counted[max(0, index - _REMEMBERED) : index]]
        if len(earlier) < _LEAST_TO_JUDGE_BY:
            continue
        usual, rows = median_low(earlier), run["rows_written"]
        leeway = max(_JUMP * usual, _LEAST_ROWS, 5 * median_low(abs(count - usual) for count in earlier))
        last_week = [e["rows_written"] for e in counted if abs(run["at"] - _WEEK - e["at"]) < _RETRY]
        if all(abs(rows - count) > leeway for count in (usual, earlier[-1], *last_week)):
            share = f" ({(rows - usual) / usual:+.0%})" if usual else ""
            words = f"wrote {rows:,} rows, against the usual {usual:,}{share}"
            yield Suspect(run["target"], run["at"], "rows", words, 0.6, run["job"])


def failed_checks(results: list[Row]) -> Iterator[Suspect]:
    """The first failure of each stretch."""
    passed: dict[tuple[str, ...], bool | None] = {}
    for result in results:
        key = result["asset"], result["column"], result["check"]
        if result["passed"] is False and passed.get(key) is not False:
            words = f"check {result['check']} failed"
            yield Suspect(result["asset"], result["at"], "failed_check", words, 0.55, None, result["column"])
        passed[key] = result["passed"]
