"""Whether a write that is known by its Spark plan would fail once its table has changed."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import datetime, timedelta

from lineage_miner.core.dialects import SPARK_PLAN
from lineage_miner.graph.coverage import end_of_logs
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.parse.plans.outline import Outline, outline_of
from lineage_miner.questions.impact.usage import Alteration
from lineage_miner.store.selections import Among, during

_CHANGES_ROWS = {"merge", "update", "delete"}
_LONGER_THAN_A_NIGHT = timedelta(hours=30)
_KEPT = re.compile(r"[^ (]+|if \(.*\) (\S+) else \1")
"""How the old value of a column is written again."""
_EXTENDED = "Its log would tell with spark.sql.ui.explainMode=extended"
_BY_STAR = "It fails only if it lists the column: Spark logs `*` as such a list, and a column that is left out as NULL"
_MAY_LEAVE_OUT = f"It may leave the column out, or set it to NULL. {_EXTENDED}"
_RUN_AGAIN = "An earlier release read its log, so mine one more of its runs"
_ON_VALUES = "That rests on the values that it writes"
_OF_THE_CODE = "Its log does not say by which call it writes, so look at its code"
_ONLY_ONE_RUN = "Its only run made the table, which Spark logs alike whatever the mode, so mine its next run"
_NO_SOURCES = "A gap hides some of what it writes"


def would_fail(shape: str, alteration: Alteration, column: str | None, earlier: Iterable[str] = ()) -> bool | str:
    """Whether a plan's write would fail; or, where its log does not tell, a sentence on what would.

    `earlier` are the plans that it has replaced. A job's first run prints options that its later runs do not.
    """
    plan = outline_of(shape)
    writer = plan.words("writer")
    is_gone = alteration == "dropped" and column is None
    if plan.verb not in ("append", "overwrite", "create"):
        return is_gone and plan.verb in ("empty", "rename", "alter")
    if "restore" in writer:  # it is done once, by hand
        return False
    if not writer:
        return plan.verb == "append" if is_gone and plan.verb != "overwrite" else _RUN_AGAIN
    if is_gone:
        return "needs_table" in writer or ("creates" not in writer and _OF_THE_CODE)
    if "first_build" in writer and plan.verb == "create":  # as it stands, it does not run while the table is there
        as_append = shape.replace("\nwriter first_build", "")
        return "may_append" in writer and bool(would_fail(as_append, alteration, column)) and _ONLY_ONE_RUN
    if "redefines" in writer:
        return False
    if alteration in ("added", "required"):
        return _without_a_new_column(plan, writer, is_required=alteration == "required")
    own = _own_column(plan, column)
    if alteration == "restricted":
        return "delete" not in writer and (column is None or own is not None) and _ON_VALUES
    if own is None:
        return ((not plan.columns and "delete" not in writer) or "" in dict(plan.columns)) and _NO_SOURCES
    if alteration == "renamed" and not writer & {"by_name", *_CHANGES_ROWS}:
        return "by_position" not in writer and _EXTENDED
    if "extends" in writer:  # it puts the column back
        return "merge" in writer and own not in plan.listed("unsure") and _OF_THE_CODE
    if own in plan.listed("unsure") or ("merge" in writer and not writer & {"updates", "inserts", "lists"}):
        return _BY_STAR if "merge" in writer or "extended" in plan.words("plan") else _MAY_LEAVE_OUT
    if "strict" in writer or any(_is_strict_twin(outline_of(other), plan) for other in earlier):
        return True
    return f"It fails unless it has the option mergeSchema. {_EXTENDED}" if "may_evolve" in writer else _OF_THE_CODE


def ran_once(snapshot: Snapshot, shape: str, at: datetime) -> bool:
    """Whether a `saveAsTable` that made its table is no recurring append: the logs' jobs have come round without it."""
    if "may_append" not in outline_of(shape).words("writer"):
        return False
    if end_of_logs(snapshot.store, snapshot.moment) - at > _LONGER_THAN_A_NIGHT:
        return True
    where = [Among("dialect", [SPARK_PLAN.name]), *during(at, snapshot.moment)]
    applications = snapshot.store.totals("statements", ["client", "connection"], {}, where)["client"].to_pylist()
    return len(set(applications)) < len(applications)


def _own_column(plan: Outline, column: str | None) -> str | None:
    """The written column that is this one, or has it as a field. One that only keeps its old value is not written."""
    wanted = str(column).lower()
    for name, term in plan.columns:
        is_kept = (plan.targets[0], name) in term.inputs and _KEPT.fullmatch(term.text)
        if name and f"{wanted}.".startswith(f"{name}.") and not (is_kept and plan.words("writer") & _CHANGES_ROWS):
            return name
    return None


def _without_a_new_column(plan: Outline, writer: set[str], *, is_required: bool) -> bool | str:
    if "merge" in writer:
        is_listed = writer & {"updates", "inserts", "deletes"} and len(plan.listed("unsure")) < len(plan.columns)
        if is_required and "inserts" in writer and not plan.listed("unsure"):
            return True
        has_no_star = is_listed and not any(term.inputs for name, term in plan.columns if name in plan.listed("unsure"))
        is_safe = (has_no_star or "extends" in writer or not plan.columns) and not is_required
        return not is_safe and "It fails if it has a `*` and its source lacks the column, which Spark does not log"
    if writer & _CHANGES_ROWS:
        return False
    if is_required or "all_columns" in writer or ("by_position" in writer and "extends" not in writer):
        return True
    return not writer & {"by_name", "by_position"} and _EXTENDED


def _is_strict_twin(other: Outline, plan: Outline) -> bool:
    return "strict" in other.words("writer") and dict(other.columns).keys() == dict(plan.columns).keys()
