"""The statements that write a table today, and whether a change to that table would make them fail."""

from __future__ import annotations

from datetime import timedelta
from itertools import pairwise
from typing import Literal, NamedTuple

from lineage_miner.answers.inquiry import Inquiry
from lineage_miner.dialects import Dialect
from lineage_miner.effects.actions import Empty, Invoke, Write
from lineage_miner.explanation import effects_of
from lineage_miner.graph.coverage import end_of_logs, statement_texts
from lineage_miner.graph.edges import grouped, holding
from lineage_miner.graph.runs import FILLING
from lineage_miner.model import Gap
from lineage_miner.sql.text.tokens import tokenize, unquoted
from lineage_miner.store.selections import Among, during

_STILL_RUNNING = timedelta(35)
_LOADS = ("copy", "load", "bulk")
_TAKE_FEWER_VALUES = ("postgres", "redshift")
"""There an INSERT with no list of columns may leave out the last ones."""

Upset = Literal["dropped", "renamed", "added", "required", "restricted"]
"""What happens to a column; or, for the first and last, to the table."""


class Written(NamedTuple):
    job: str
    text: str
    appends: bool


def running_statements(inquiry: Inquiry, asset: str) -> list[Written]:
    """Those of edges that are not dormant, and the recent ones. Of a named job, only those of its last day."""
    store, moment = inquiry.store, inquiry.moment
    end = end_of_logs(store, moment)
    into = Among("target", [asset])
    edges = holding(store.select("edges", where=[into]), moment).to_pylist()
    due_again = {edge["shape_id"] for edge in edges if edge["dormant_from"] and edge["dormant_from"] > end}
    where = [into, Among("action", FILLING), *during(None, moment)]
    runs = store.totals("runs", ["job", "shape_id", "action"], {"at": "max"}, where).to_pylist()
    last_day = {job: max(run["at"] for run in own).date() for job, own in grouped(runs, "job").items()}
    running = [
        run
        for run in runs
        if run["shape_id"] in due_again
        or (run["at"] >= end - _STILL_RUNNING and (run["job"] == asset or run["at"].date() == last_day[run["job"]]))
    ]
    texts = statement_texts(store, {run["shape_id"] for run in running})
    return sorted(Written(run["job"], texts.get(run["shape_id"], ""), run["action"] == "add") for run in running)


def column_names(text: str, dialect: Dialect) -> set[str]:
    """Every word of a statement, spelt as a column of that name would be."""
    names = (token for token in tokenize(text, dialect) if token.kind in ("word", "quoted"))
    return {dialect.column_name(unquoted(name), name.kind == "quoted") for name in names}


class Writer:
    """One statement, as it bears on one table."""

    def __init__(self, written: Written, asset: str, dialect: Dialect) -> None:
        self._dialect, self._appends = dialect, written.appends
        self._table = asset.rpartition(".")[2].rpartition(":")[2].lower()
        effects = effects_of(written.text, dialect)
        self._is_hidden = not effects or any(isinstance(effect, Gap | Invoke) for effect in effects)
        self._tokens = tokenize(written.text, dialect)
        self._names = column_names(written.text, dialect)
        self._keys = [token.key for token in self._tokens]
        own = [e for e in effects if isinstance(e, Write | Empty) and e.target.parts[-1].lower() == self._table]
        self._needs_the_table = bool(own)
        self._writes = [effect for effect in own if isinstance(effect, Write)]

    def fails(self, upset: Upset, column: str | None) -> bool | None:
        """None where that is not known: it rests on values, or the statement does not show how it writes."""
        if upset == "dropped" and column is None and (self._needs_the_table or self._appends):
            return True
        if not self._writes:
            return None if self._is_hidden or (self._appends and not self._needs_the_table) else False
        if upset == "restricted":
            return None if self._adds_rows or ("update" in self._keys and column in (None, *self._names)) else False
        if upset == "added" and self._dialect.name in _TAKE_FEWER_VALUES and not self._is_load:
            return False
        if (self._is_positional and upset != "renamed") or (upset in ("dropped", "renamed") and column in self._names):
            return True
        if upset == "required":
            return self._adds_rows and (None if self._is_by_any_name else True)
        return None if self._is_by_any_name else False

    def leaves_out(self, column: str) -> bool:
        """Whether it adds rows by a list of columns that lacks this one."""
        return any(write.columns and column not in write.columns for write in self._writes)

    @property
    def _is_load(self) -> bool:
        return self._keys[0] in _LOADS

    @property
    def _adds_rows(self) -> bool:
        return "insert" in self._keys or self._keys[0] not in ("update", "delete", "merge", "with")

    @property
    def _is_positional(self) -> bool:
        if not self._is_load:
            return any(write.match == "position" and not write.columns for write in self._writes)
        spelt = [unquoted(token).lower() for token in self._tokens]
        return not self._is_by_any_name and (self._table, "(") not in pairwise(spelt)

    @property
    def _is_by_any_name(self) -> bool:
        """It fills the columns that its source happens to have."""
        is_starred = "*" in self._keys and ("by", "name") in pairwise(self._keys)
        has_no_list = any(write.match in ("shared_names", "own_names") for write in self._writes)
        return is_starred or has_no_list or "match_by_column_name" in self._keys
