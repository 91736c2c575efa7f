"""One execution, put together from its several messages: the server's, pgAudit's, and those of what it ran."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from typing import Literal, NamedTuple

from lineage_miner.core.dialects import DIALECTS
from lineage_miner.core.model import Gap, Outcome, Reason
from lineage_miner.parse.sql.engine_lineage import Feed, Flow, Stated, Verb, flow
from lineage_miner.parse.sql.text.lexer import NESTED, render, split, tokenize
from lineage_miner.sources.cells import dotted
from lineage_miner.sources.postgres.upkeep import is_upkeep, is_upkeep_within
from lineage_miner.sources.records import INTERNAL, REPEATED, Record, Results

_VERBS: dict[str, Verb] = {
    **dict.fromkeys(("INSERT", "UPDATE", "DELETE", "MERGE"), "add"),
    **dict.fromkeys(("CREATE TABLE AS", "SELECT INTO", "CREATE MATERIALIZED VIEW"), "create"),
    **dict.fromkeys(("DROP TABLE", "DROP VIEW", "DROP MATERIALIZED VIEW"), "drop"),
}
COMMENTS = r"(?:\s|--[^\n]*\n|/\*(?:[^*]|\*(?!/))*\*/)*"
EXECUTE = re.compile(rf"{COMMENTS}execute\s", re.IGNORECASE)
PREPARE = re.compile(rf"{COMMENTS}prepare\s.*?\bas\b\s*", re.IGNORECASE | re.DOTALL)
_ONLY_CALLS = re.compile(
    rf'{COMMENTS}(?:(?:call|do)\b|select\s+(?:\*\s+from\s+)?[\w."]+\s*\([^()]*\){COMMENTS};?$)', re.IGNORECASE
)
_COPY = re.compile(rf"{COMMENTS}copy\s+([^\s(]+).*\bfrom\s+stdin\b", re.IGNORECASE | re.DOTALL)
_USES_A_ROW = re.compile(r"\b(?:new|old)\b", re.IGNORECASE)
_COMMITS = re.compile(r"(?:commit|end)(?: work| transaction)?(?: and chain)?", re.IGNORECASE)
_MAYBE_COMMITTED = Gap(
    Reason.OPEN_TRANSACTION, "its text failed, and the log does not say if that was after its COMMIT"
)
_LONGEST_LOOP = 8
"""In statements. Only one round of a loop is kept."""
_MAX_REPEATED_TEXT = 10_000_000
"""Each part is given its caller's text, unless they come to more than this."""
Mode = Literal["statement", "execute", "duration", "plan", "audit"]
"""A kind of message. `statement` and `execute` are log_statement's, for the simple and the extended protocol."""


class Audited(NamedTuple):
    substatement: str
    class_: str
    command: str
    name: str


def _stated_by(objects: list[Audited]) -> Stated | None:
    flows: list[Flow] = []
    for _, members in groupby(objects, lambda each: each.substatement):
        listed = [(each, dotted(DIALECTS["postgres"], each.name)) for each in members]
        feeds = [Feed(asset) for each, asset in listed if each.class_ == "READ"]
        written = [
            (_VERBS[each.command], asset) for each, asset in listed if each.command in _VERBS and each.class_ != "READ"
        ]
        if written and written[0][0] == "create" and flows and flows[-1].target is None:  # its query comes first
            feeds += flows.pop().feeds
        flows += [flow(verb, asset, feeds) for verb, asset in written] or [flow("read", None, feeds)] * bool(feeds)
    return Stated(tuple(flows)) if flows else None


@lru_cache(maxsize=64)
def statements_in(text: str) -> list[str]:
    """A text's statements, without comments and semicolons."""
    return [render(tokens) for tokens in split(tokenize(text, DIALECTS["postgres"]), ";")]


def holds(text: str, piece: str) -> bool:
    """Whether a piece is one of a text's statements. Since version 17, pgAudit logs each of them alone."""
    return piece in text and set(statements_in(piece)) <= set(statements_in(text))


def as_failed(record: Record) -> Record:
    """A record that failed; or, if its text goes on after a COMMIT, what it may have committed until then."""
    statements = list(filter(None, statements_in(record.text))) if ";" in record.text[:-1] else []
    ends = [number for number, each in enumerate(statements[:-1], 1) if number > 1 and _COMMITS.fullmatch(each)]
    if not ends or record.gap:
        return record._replace(outcome=Outcome.FAILED, gap=None)
    return record._replace(text="; ".join(statements[: ends[-1]]), outcome=Outcome.SUCCEEDED, gap=_MAYBE_COMMITTED)


def _with_named_values(write: str) -> str:
    """A write with a variable for each parameter that it stores, since a routine may have passed it a column."""
    values, *rest = re.split(r"(?i)(\bwhere\b)", write, maxsplit=1)
    return "".join([re.sub(r"(?<![\w$])\$(\d+)\b(?!\$)", r"parameter_\1.value", values), *rest])


class Part(NamedTuple):
    """A statement that a routine, a block or a trigger ran."""

    record: Record
    class_: str
    """As pgAudit names them."""


@dataclass(slots=True)
class Execution:
    """What a session ran. It is held until the session's later messages show how it ended."""

    record: Record
    text: str
    """As logged. The record's may have gained or lost a PREPARE."""
    modes: set[Mode]
    transaction: str | None = None
    is_extended: bool = False
    """Whether it came by the extended protocol, in which several statements may be sent as one batch."""
    audited: dict[str, str] = field(default_factory=dict)
    """pgAudit's ids for the statements in its text, each with its command."""
    class_: str = ""
    """That of its last audit row."""
    parts: list[Part] = field(default_factory=list)
    objects: list[Audited] = field(default_factory=list)
    """Those that pgAudit lists, if its text is of no use."""
    plans: int = 0

    @property
    def has_ended(self) -> bool:
        return "duration" in self.modes

    @property
    def is_announced(self) -> bool:
        """Whether log_statement wrote it before it ran."""
        return "statement" in self.modes or "execute" in self.modes

    @property
    def is_only_audited(self) -> bool:
        return len(self.modes) == 1 and "audit" in self.modes

    def is_logged_as(self, text: str) -> bool:
        if text == self.text:
            return True
        # pgAudit logs an EXECUTE under the text of its PREPARE.
        if EXECUTE.match(self.text) and PREPARE.match(text):
            return True
        if self.audited and self.record.text != self.text and not self.has_ended and EXECUTE.match(text):
            return bool(PREPARE.match(self.text))
        return (text in self.text or self.text in text) and statements_in(text) == statements_in(self.text)

    def goes_on_with(self, text: str, command: str) -> bool:
        """Whether an audit row with a new id is of it. Each statement of a text gets its own id."""
        if self.has_ended:
            return False
        if not self.audited:
            return self.is_logged_as(text) or holds(self.text, text)
        if ";" not in self.text.rstrip("; \n") or not (text == self.text or holds(self.text, text)):
            return False
        statements = statements_in(self.text)
        if self.is_announced:
            return len(self.audited) < len(statements)
        times = max(1, sum(statement.upper().startswith(command.partition(" ")[0]) for statement in statements))
        return len(self.audited) < len(statements) and list(self.audited.values()).count(command) < times

    def add_part(self, part: Part) -> Results:
        """Keep a part, and give the results of those that only repeat the round before."""
        parts = self.parts
        parts.append(part)
        for length in range(1, min(_LONGEST_LOOP, len(parts) // 2) + 1):
            pairs = zip(parts[-length:], parts[-2 * length :], strict=False)
            if all(one.record.text == other.record.text and one.class_ != "DDL" for one, other in pairs):
                del parts[-length:]
                yield from [REPEATED] * length
                return

    def take_in(self, other: Execution) -> Results:
        """Make a part of what looked like a statement of its own, as it does where calls are not audited."""
        own = other.record._replace(stated=_stated_by(other.objects))
        for part in (Part(own, other.class_), *other.parts):
            yield from self.add_part(part)

    def results(self, outcome: Outcome | None = None, gap: Gap | None = None) -> Results:
        own = self.record._replace(stated=_stated_by(self.objects)) if self.objects else self.record
        if is_upkeep(own.text, own.client):
            yield from [INTERNAL] * (1 + len(self.parts))
            return
        for record in self._with_parts(own) if self.parts and not outcome else (own, *(p.record for p in self.parts)):
            if record is None:
                yield INTERNAL
            elif outcome is Outcome.FAILED and record is own:
                yield as_failed(own)
            elif outcome:
                yield record._replace(outcome=outcome, gap=gap)
            elif self.has_ended and record.outcome is Outcome.STARTED:
                yield record._replace(outcome=Outcome.SUCCEEDED)
            else:
                yield record

    def _with_parts(self, own: Record) -> Iterator[Record | None]:
        """Its record and those of its parts, each after the text that ran it. None stands for upkeep."""
        writes = any(part.class_ == "WRITE" for part in self.parts)
        is_replaced = writes and bool(_ONLY_CALLS.match(own.text)) and len(statements_in(own.text)) == 1
        mark = f"{NESTED} only" if is_replaced else NESTED
        caller = f"insert into {copy[1]} default values" if (copy := _COPY.match(own.text)) else own.text
        # Tools sign their statements at either end.
        comment = own.text[own.text.rfind("/*") :].rstrip("; ") if own.text.rstrip("; ").endswith("*/") else ""
        comment *= re.fullmatch(COMMENTS, comment) is not None
        yield own._replace(text=f"{caller}\n; {mark} {comment}") if is_replaced else own
        if own.gap or len(caller) * len(self.parts) > _MAX_REPEATED_TEXT:
            caller = ""
        written: dict[str, None] = {}
        for record, class_ in self.parts:
            if is_upkeep_within(record.text, own.text):
                yield None
            else:  # a trigger's row is of the table of any earlier write
                earlier = [text for text in written if text != record.text] if _USES_A_ROW.search(record.text) else []
                part = _with_named_values(record.text) if class_ == "WRITE" else record.text
                yield record._replace(text="\n; ".join([caller, *earlier, mark, f"{part}\n{comment}"]))
            if class_ == "WRITE" and len(written) < _LONGEST_LOOP:
                written[record.text] = None
