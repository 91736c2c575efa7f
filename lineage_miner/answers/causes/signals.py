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
    "failed_check", "extra_run", "unusual_write", "gap",
]  # fmt: skip
_ONE_RUN = timedelta(minutes=5)
_RETRY = timedelta(hours=1)
_WEEK = timedelta(7)
_REMEMBERED, _LEAST_TO_JUDGE_BY = 9, 2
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
            found[-1]["shapes"].append(run["shape_id"])
            counts = [each["rows_written"] for each in (found[-1], run) if each["rows_written"] is not None]
            found[-1] |= {
                "rows_written": sum(counts) if counts else None,
                "commit": run["commit"] or found[-1]["commit"],
            }
        else:
            found.append(run | {"shapes": [run["shape_id"]]})
    return found


def failures(failed: list[Row], runs: list[Row], until: datetime) -> Iterator[Suspect]:
    """One for each stretch of failures between two good runs."""
    told: set[datetime] = set()
    for failure in failed:
        at = failure["at"]
        # The next statement of the same run mends nothing.
        alike = [run["at"] for run in runs if run["shape_id"] == failure["shape_id"]]
        later = alike or [run["at"] for run in runs if run["at"] - at >= _ONE_RUN]
        mended = next((then for then in later if then > at), until)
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
    """Runs that came late, twice or not at all, by the rhythm of those before them."""
    times = [run["at"] for run in runs]
    for index, (last, then) in enumerate(pairwise([*times, until])):
        gaps = [later - earlier for earlier, later in pairwise(times[max(0, index - _REMEMBERED) : index + 1])]
        if len(gaps) < _LEAST_TO_JUDGE_BY:
            continue
        period = median_low(gaps)
        leeway = max(period / 48, _ONE_RUN, 4 * median_low(abs(gap - period) for gap in gaps))
        if leeway > period / 2:  # it keeps no schedule
            continue
        if index + 1 < len(times) and then - last < period / 2 and min(gaps) >= period / 2:
            yield _extra_run(runs[index + 1], f"ran again after {span(then - last)}, out of its turn")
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
    """At weekends or at night: it never ran at that time of the week; or, with no week behind it, of the day."""
    cycle = next((cycle for cycle in (_WEEK, timedelta(1)) if period < cycle * 0.6 and times[0] < due - cycle), None)
    return cycle is not None and not any(_is_at_the_same_time(at, due, cycle, period / 2) for at in times)


def _is_at_the_same_time(earlier: datetime, at: datetime, cycle: timedelta, leeway: timedelta) -> bool:
    return at - earlier > cycle - leeway and (at - earlier + leeway) % cycle < 2 * leeway


def _extra_run(run: Row, words: str) -> Suspect:
    """It does harm only if it adds its rows to those that are there."""
    return Suspect(run["target"], run["at"], "extra_run", words, 0.7 if run["action"] == "add" else 0.15, run["job"])


def repeats(runs: list[Row]) -> Iterator[Suspect]:
    """Runs in which a statement ran twice, as a retry makes it, where it used to run once."""
    for earlier, run in pairwise(runs):
        if len(set(earlier["shapes"])) == len(earlier["shapes"]) and len(set(run["shapes"])) < len(run["shapes"]):
            yield _extra_run(run, "ran one of its statements twice")


def unusual_writes(runs: list[Row], settled_from: datetime) -> Iterator[Row]:
    """The runs of a statement that is new to an asset whose statements seldom are, such as one typed by hand."""
    seen: set[int | None] = set()
    for count, run in enumerate(runs):
        is_new = run["shape_id"] not in seen and (count > 0 or len(runs) == 1)  # and no new job's first run
        if is_new and run["at"] >= settled_from and len(seen) <= (count + 1) / 2:
            yield run
        seen.add(run["shape_id"])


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
        if len(earlier) < (_LEAST_TO_JUDGE_BY if run["rows_written"] else 1):
            continue
        usual, rows = median_low(earlier), run["rows_written"]
        leeway = max(_JUMP * usual, _LEAST_ROWS, 5 * median_low(abs(count - usual) for count in earlier))
        weekly = [e["rows_written"] for e in counted[:index] if _is_at_the_same_time(e["at"], run["at"], _WEEK, _RETRY)]
        is_as_every_week = bool(weekly) and all(abs(rows - count) <= leeway for count in weekly)
        if not is_as_every_week and all(abs(rows - count) > leeway for count in (usual, earlier[-1])):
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
