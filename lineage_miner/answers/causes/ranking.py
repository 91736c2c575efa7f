"""What changed upstream of a wrong table or column, the likeliest cause first. docs/root-cause.md has the weights."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, time, timedelta, timezone
from typing import NamedTuple

from lineage_miner.answers.causes import signals
from lineage_miner.answers.causes.cone import Cone
from lineage_miner.answers.causes.signals import Suspect
from lineage_miner.answers.inquiry import Inquiry
from lineage_miner.errors import ConfigError
from lineage_miner.graph.checks import checks
from lineage_miner.graph.coverage import days_without_logs, statement_texts
from lineage_miner.graph.edges import grouped
from lineage_miner.graph.history import histories
from lineage_miner.graph.names import Node
from lineage_miner.graph.sql_words import bare_words, choice_of_rows, plainly
from lineage_miner.graph.statements import excerpts
from lineage_miner.graph.times import Moment, minute, start_of
from lineage_miner.graph.walk import Row, path_to

_LOOK_BACK = timedelta(35)
"""For what is usual, and for changes that took a monthly job to arrive."""
_ONE_LOAD = timedelta(hours=1)
_WEIGHTS = {"logic": 0.9, "source": 0.9, "schema": 0.85, "schedule": 0.4}
_SETTLING = timedelta(1)
"""On the first day that is looked at, every statement is new."""
_UNUSUAL = 0.7
_HARMLESS, _GAP, _PROBABLY_ELSEWHERE, _OVERTAKEN = 0.1, 0.15, 0.3, 0.75
_BESIDE_THE_PATH, _OFF_THE_PATH, _NOT_ARRIVED = 0.8, 0.15, 0.25
_EXPLAINED, _MAY_BE_EXPLAINED = 0.5, 0.85
_SYMPTOMS = ("failed_run", "missing_run", "late_run", "rows", "failed_check")
_CAN_EXPLAIN = 0.5


class Causes(NamedTuple):
    rows: list[Row]
    gaps: list[Row]


def root_cause(inquiry: Inquiry, name: str, last_right: Moment) -> Causes:
    wrong, since = inquiry.graph.node(name), start_of(last_right)
    if since is None:
        raise ConfigError("Give the time at which it was last right.")
    logs_until = inquiry.store.published["logs_until"] or since
    until = min(inquiry.moment or logs_until, logs_until)
    if since > until:
        end = "--as-of" if until < logs_until else "the end of the logs"
        raise ConfigError(f"--since is after {end}, {minute(until)}. Give a time at which it was still right.")
    start = max(since, datetime.min.replace(tzinfo=timezone.utc) + _LOOK_BACK) - _LOOK_BACK
    cone = Cone(inquiry, wrong, since, start)
    gaps = [gap for gap in inquiry.doubts.about(cone.assets, columns=True, reads=False) if _is_recent(gap, since)]
    edits = list(_changes(inquiry, cone, start))
    found = [
        *edits,
        *_unusual_writes(inquiry, cone, edits, start),
        *_of_runs(inquiry, cone, start, until),
        *_of_gaps(gaps, since),
    ]
    rows = [row for suspect in sorted(found, key=lambda s: s.at) if (row := _judged(suspect, cone, since))]
    _discount_consequences(rows, cone)
    rows.sort(key=lambda row: (-row["score"], row["at"], -row["depth"], row["asset"], row["column"] or ""))
    return Causes(rows, gaps)


def _changes(inquiry: Inquiry, cone: Cone, start: datetime) -> Iterator[Suspect]:
    for rows in histories(inquiry.store, [Node(asset) for asset in sorted(cone.assets)], inquiry.moment).values():
        # An asset's first filling changes nothing, and `signals` sees missing runs sooner.
        changes = [
            row
            for row in rows
            if row["at"] and row["at"] >= start
            if row["breaking"] or row["column"]
            if row["kind"] != "schedule" or row["action"] == "changed"
            if not _is_only_respelt(row)
        ]
        for row in changes:
            before, after, weight = row["before"], row["after"], _WEIGHTS[row["kind"]] if row["breaking"] else _HARMLESS
            if row["kind"] == "source" and cone.is_around_a_failure(row["asset"], row["at"], _ONE_LOAD):
                weight = _PROBABLY_ELSEWHERE  # a table that is emptied first loses its sources when its load fails
            if row["change"] == "statement changed":
                near = [c for c in changes if c is not row and c["breaking"] and abs(c["at"] - row["at"]) <= _ONE_LOAD]
                if near and choice_of_rows(bare_words(before or "")) == choice_of_rows(bare_words(after or "")):
                    if any(
                        _relevance(cone, c["asset"], c["column"], c["change"], c["before"]) > _OFF_THE_PATH
                        for c in near
                    ):
                        continue  # the others say how
                    weight = _PROBABLY_ELSEWHERE
                before, after = excerpts(before, after) if before and after else (before, after)
            elif row["column"] is None and before and after:
                before, after = _unshared(row["before"], row["after"]), _unshared(row["after"], row["before"])
            yield Suspect(
                row["asset"], row["at"], row["kind"], row["change"], weight, row["job"], row["column"], before, after
            )


def _is_only_respelt(change: Row) -> bool:
    before, after = change["before"], change["after"]
    if change["kind"] != "logic" or not (before and after):
        return False
    if change["change"] == "statement changed":
        return bare_words(before) == bare_words(after)
    return ";" not in change["change"] and {*map(plainly, before.split("; "))} == {*map(plainly, after.split("; "))}


def _unshared(formula: str, other: str) -> str | None:
    return "; ".join(part for part in formula.split("; ") if part not in other.split("; ")) or None


def _unusual_writes(inquiry: Inquiry, cone: Cone, edits: list[Suspect], start: datetime) -> Iterator[Suspect]:
    """Those that the change log does not tell of, as it does not of a DELETE or of rows typed in."""
    settled_from = max(start, inquiry.store.published["logs_from"]) + _SETTLING
    found = [
        run
        for asset, runs_ in grouped(cone.runs, "target").items()
        for run in signals.unusual_writes(runs_, settled_from)
        if not any(edit.asset == asset and abs(edit.at - run["at"]) <= _ONE_LOAD for edit in edits)
    ]
    shapes = {(run["target"], run["shape_id"]) for run in cone.runs}
    doubted = {run["target"] for run in found}
    texts = statement_texts(inquiry.store, {shape_id for asset, shape_id in shapes if asset in doubted})
    spellings = Counter((asset, *bare_words(texts[id_])) for asset, id_ in shapes if id_ in texts)
    for run in found:
        text, by = texts.get(run["shape_id"]), f", as {run['account']}" if run["account"] else ""
        if spellings[(run["target"], *bare_words(text or ""))] < 2:  # or else it is an old one with new aliases
            words = f"written by a statement that had not written it before{by}"
            yield Suspect(run["target"], run["at"], "unusual_write", words, _UNUSUAL, run["job"], after=text)


def _of_runs(inquiry: Inquiry, cone: Cone, start: datetime, until: datetime) -> Iterator[Suspect]:
    store, no_logs = inquiry.store, days_without_logs(inquiry.store)
    for asset, of_asset in grouped(cone.runs, "target").items():
        by_job = grouped(of_asset, "job")
        for job, of_job in by_job.items():
            runs_ = signals.executions(of_job)
            yield from signals.code_versions(runs_)
            yield from signals.jumps(runs_)
            yield from signals.repeats(runs_)
            if inquiry.type(asset) == "view":
                continue
            failures = list(signals.failures([run for run in cone.failed[asset] if run["job"] == job], of_job, until))
            taken_over = [each[0]["at"] for each in by_job.values() if each[0]["at"] > of_job[-1]["at"]]
            for late in signals.timing(runs_, min([until, *taken_over]), no_logs):
                if not (late.until and any(failure.until == late.until for failure in failures)):
                    failures.append(late)
            for suspect in failures:
                is_overtaken = cone.overtook(asset, suspect.at, suspect.until or suspect.at)
                yield suspect._replace(weight=max(suspect.weight, _OVERTAKEN)) if is_overtaken else suspect
    yield from signals.failed_checks(checks(store, cone.assets, start, inquiry.moment))


def _is_recent(gap: Row, since: datetime) -> bool:
    return gap["last_day"] is None or gap["last_day"] >= since.date()


def _of_gaps(gaps: list[Row], since: datetime) -> Iterator[Suspect]:
    """A statement that is new and was not understood may be the change."""
    for gap in (gap for gap in gaps if gap["statements"] and gap["first_day"] and gap["first_day"] >= since.date()):
        at = max(since, datetime.combine(gap["first_day"], time.min, timezone.utc))
        for asset in gap["names"]:
            words = f"on this day a new statement names it, and was not understood: {gap['reason']}"
            yield Suspect(asset, at, "gap", words, _GAP, after=gap["statement"])


def _relevance(cone: Cone, asset: str, column: str | None, change: str, before: str | None) -> float:
    if column is None or cone.uses(asset, column) or (change.startswith("column renamed") and cone.uses(asset, before)):
        return 1
    is_edit = change.startswith("computed differently")
    return _BESIDE_THE_PATH if is_edit and cone.uses_inputs_of(asset, column) else _OFF_THE_PATH


def _judged(suspect: Suspect, cone: Cone, since: datetime) -> Row | None:
    """None for what had already arrived, or was over, while all was still right."""
    asset, wrong = suspect.asset, cone.wrong.asset
    arrived = suspect.at if suspect.until else cone.arrivals(asset, suspect.at).get(wrong)
    if arrived is None and suspect.kind == "schema":  # a job that it breaks leaves all below it stale
        arrived = cone.next_failure_below(asset, suspect.at)
    if max(suspect.at, suspect.until or arrived or suspect.at) < since:
        return None
    score, notes = suspect.weight, []
    if (relevance := _relevance(cone, asset, suspect.column, suspect.change, suspect.before)) < 1:
        score *= relevance
        notes.append(
            f"{cone.wrong} does not use this column" + ", but uses its inputs" * (relevance == _BESIDE_THE_PATH)
        )
    if arrived is None:
        score *= _NOT_ARRIVED
        notes.append(f"no run has carried it to {wrong} yet")
    path = [node.asset for node in path_to(Node(asset), cone.reached)][::-1]
    told = {key: value for key, value in suspect._asdict().items() if key not in ("weight", "until")}
    judged = {"score": round(score, 3), "depth": len(path) - 1, "arrived_at": arrived, "notes": notes, "path": path}
    return {key: told[key] for key in ("asset", "change", "at")} | told | judged


def _discount_consequences(rows: list[Row], cone: Cone) -> None:
    """What comes after a likely cause, and below it, may well follow from it."""
    likely = sorted((row for row in rows if row["score"] >= _CAN_EXPLAIN), key=lambda row: (row["at"], -row["score"]))
    for row in rows:
        if cause := next((cause for cause in likely if _may_explain(cause, row, cone)), None):
            is_symptom = row["kind"] in _SYMPTOMS
            score = min(row["score"], cause["score"]) * _EXPLAINED if is_symptom else row["score"] * _MAY_BE_EXPLAINED
            row["score"] = round(score, 3)
            row["notes"].append(f"may follow from {cause['asset']} on {minute(cause['at'])}")


def _may_explain(cause: Row, row: Row, cone: Cone) -> bool:
    """Nobody edits a job because a run was late, and the edits of one job do not cause one another."""
    is_edit, is_symptom = cause["kind"] not in _SYMPTOMS, row["kind"] in _SYMPTOMS
    if not is_symptom and (not is_edit or cause["asset"] == row["asset"]):
        return False
    is_before = cause["at"] < row["at"] or (cause["at"] == row["at"] and is_edit and is_symptom)
    return is_before and cone.is_above(cause["asset"], row["asset"])
