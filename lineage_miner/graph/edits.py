"""Where one statement of a job took the place of another, and what that changes. A plan is compared by its text."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from lineage_miner.core.wording import day, listed
from lineage_miner.graph.casts import only_widens
from lineage_miner.graph.changes import Change
from lineage_miner.graph.coverage import readable, statement_texts
from lineage_miner.graph.edges import grouped
from lineage_miner.graph.walk import Row
from lineage_miner.parse.plans.comparison import Comparable, comparable
from lineage_miner.parse.plans.outline import is_plan
from lineage_miner.parse.sql.comparison import differ_only_in_digits, fill_alike, only_adds
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among, Between, during

_MOST_NAMED = 3


class Edit(NamedTuple):
    at: datetime
    target: str
    job: str
    before: str
    after: str
    """Their masked texts, empty where the store has none."""

    @property
    def plans(self) -> Comparable | None:
        return _comparable(self.before, self.after) if is_plan(self.before) and is_plan(self.after) else None

    @property
    def is_same_job(self) -> bool:
        """Whether two plans differ only in how Spark ran or logged them, and in added columns."""
        return self.plans is not None and self.plans.before == self.plans.after


_comparable = lru_cache(maxsize=1024)(comparable)


def edits(store: StoreReader, job_changes: Iterable[Row]) -> dict[str, list[Edit]]:
    """The edits that some rows of `job_changes` tell of, by their target and oldest first."""
    rows = sorted((row for row in job_changes if row["kind"] == "statement"), key=lambda row: (row["at"], row["job"]))
    texts = statement_texts(store, {int(row[side]) for row in rows for side in ("before", "after")})
    of_plans = [row for row in rows if is_plan(texts.get(int(row["before"])))]
    where = [
        Among("target", {row["target"] for row in of_plans}),
        Among("shape_id", {int(row[side]) for row in of_plans for side in ("before", "after")}),
    ]
    runs = store.select("runs", ["target", "at", "action", "shape_id", "facts"], where) if of_plans else None
    into = grouped(runs.sort_by("at").to_pylist() if runs else (), "target")
    found = defaultdict(list)
    for row in (row for row in rows if not _is_one_more_writer(row, into[row["target"]])):
        before, after = (texts.get(int(row[side]), "") for side in ("before", "after"))
        edit = Edit(row["at"], row["target"], row["job"], before, after)
        # When all of a job's plans are printed anew, its first step seems to replace its last.
        if edit.plans and not edit.is_same_job:
            steps = (edit._replace(before=step) for step in _other_steps(store, row, into[row["target"]]))
            edit = next((step for step in steps if step.plans and step.plans.is_partial), edit)
        found[row["target"]].append(edit)
    return found


def _other_steps(store: StoreReader, change: Row, runs: list[Row]) -> Iterable[str]:
    """The plans that wrote the same target in the hour before the one that seems to be replaced."""
    times = [run["at"] for run in runs if str(run["shape_id"]) == change["before"] and run["at"] < change["at"]]
    if not times:
        return ()
    where = [Among("target", [change["target"]]), *during(times[-1] - timedelta(hours=1), times[-1])]
    return statement_texts(store, set(store.select("runs", ["shape_id"], where)["shape_id"].to_pylist())).values()


def _is_one_more_writer(change: Row, runs: list[Row]) -> bool:
    """Whether a plan adds rows beside the one that it seemed to replace: for another application, or after it."""
    own = next((run for run in runs if (run["at"], str(run["shape_id"])) == (change["at"], change["after"])), None)
    former = [run for run in runs if str(run["shape_id"]) == change["before"]]
    earlier = [run for run in former if run["at"] < change["at"]]
    if own is None or own["action"] != "add" or not earlier:
        return False
    was, now, then = (json.loads(run["facts"] or "{}") for run in (earlier[-1], own, [*former, own][len(earlier)]))
    names = [re.sub(r"\d+", "", facts.get("application") or "") for facts in (was, now)]
    is_beside = len(former) > len(earlier) and then.get("application_id", "") == now.get("application_id")
    return is_beside or (all(names) and names[0] != names[1])


def what_is_uncompared(
    store: StoreReader, assets: Collection[str], since: datetime | None, until: datetime | None
) -> str:
    """What an answer must say where two plans of a job could be compared only in part."""
    changed = store.select("job_changes", where=[Among("target", assets), Between("at", since, until)]).to_pylist()
    return uncompared_in(edits(store, changed))


def uncompared_in(found: dict[str, list[Edit]]) -> str:
    """The same for some edits."""
    partial = [edit for own in found.values() for edit in own if edit.plans and edit.plans.is_partial]
    if not partial:
        return ""
    targets, days = sorted({edit.target for edit in partial}), sorted({day(edit.at) for edit in partial})
    return (
        f"On {listed(days, _MOST_NAMED)}, the plan that writes {listed(targets, _MOST_NAMED)} was logged under other "
        "settings or read by another release than the one before, so a changed expression or condition may not be seen."
    )


def are_alike(before: str, after: str, target: str) -> bool:
    """Whether two statements fill a table in one way."""
    if is_plan(before) and is_plan(after):
        plans = _comparable(before, after)
        return plans.before == plans.after or fill_alike(plans.before, plans.after, target)
    return fill_alike(before, after, target)


def statement_change(edit: Edit, others: Sequence[Change]) -> Change | None:
    """What an edit comes to, given the other changes that came with it."""
    plans = edit.plans
    before, after = (plans.before, plans.after) if plans else (edit.before, edit.after)
    is_harmless = False
    if edit.is_same_job:
        if not (is_harmless := bool(plans and plans.added)):
            return None
    elif before and after:
        # Other names are those of a day's tables, of temporary or scratch tables, or of a tool's versions.
        if differ_only_in_digits(before, after) or (not others and fill_alike(before, after, edit.target)):
            return None
        added = [change.column for change in others if change.column and change.action == "added"]
        is_harmless = not any(change.breaking for change in others) and only_adds(before, after, added)
        is_harmless = is_harmless or only_widens(before, after)
    was, now = (readable(text) or None for text in (edit.before, edit.after))
    return Change(None, "logic", "changed", "statement changed", not is_harmless, was, now, job=edit.job)


def as_of_one_job(changes: Iterable[Change], same: Collection[Edit], real: Collection[str | None] = ()) -> list[Change]:
    """Some changes, less those that only come of how the plans of an unchanged job were printed.

    `real` are the columns and sources that have also changed for another reason.
    """
    added = {name: edit.job for edit in same if edit.plans for name in edit.plans.added}
    kept = [change for change in changes if (change.source or change.column) in real or not _is_of_printing(change)]
    told = {change.column for change in kept}
    new = (Change(name, "schema", "added", "column added", False, job=job) for name, job in added.items())
    return kept + [change for change in new if change.column not in told]


def _is_of_printing(change: Change) -> bool:
    """Whether a change is one that edges show, or is only in how many of a table's columns are known."""
    return change.kind in ("source", "logic") or (change.action == "changed" and change.change.endswith("known"))
