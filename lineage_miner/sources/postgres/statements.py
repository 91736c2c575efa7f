"""Server messages to statements. One execution may be logged several times, and its failure is logged later."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from lineage_miner.config import Source
from lineage_miner.dialects import DIALECTS
from lineage_miner.model import Gap, Outcome, Reason
from lineage_miner.sources.postgres.entries import Entry
from lineage_miner.sources.postgres.prefixes import login_in
from lineage_miner.sources.records import NOT_A_STATEMENT, REPEATED, Record, SetAside, UnreadableError, unreadable
from lineage_miner.sources.tables import MAX_FIELD_LENGTH
from lineage_miner.sources.times import Clock
from lineage_miner.sql.text.tokens import render, split, tokenize

_LOGGED = re.compile(
    r"(duration: [\d.]+ ms\s+)?(?:statement|(execute fetch from|execute|parse|bind) [^:\n]*): ?(.*)", re.DOTALL
)
_EXECUTE = re.compile(r"\s*execute\s", re.IGNORECASE)
_PREPARE = re.compile(r"\s*prepare\s.*?\bas\s", re.IGNORECASE | re.DOTALL)
_CONTAINER = re.compile(r"\s*(call|do)\b", re.IGNORECASE)
_POSTGRES = DIALECTS["postgres"]

Result = Record | SetAside


@dataclass
class _Execution:
    """What a connection last ran. It is held until the connection's next message shows how it ended."""

    record: Record
    modes: set[str]
    audited: dict[str, str] = field(default_factory=dict)
    """pgAudit's ids for the statements in its text, each with its command."""
    nested: dict[str, Record] = field(default_factory=dict)

    def results(self, outcome: Outcome | None = None) -> Iterator[Result]:
        records = [self.record, *self.nested.values()]
        if self.nested and _CONTAINER.match(self.record.text):  # what it ran is known first hand
            yield REPEATED
            records = records[1:]
        yield from (record._replace(outcome=outcome) if outcome else record for record in records)


class Reader:
    def __init__(self, source: Source, clock: Clock) -> None:
        self._source = source
        self._clock = clock
        self._last: dict[str | None, _Execution] = {}
        self._logins: dict[str | None, tuple[str, str, str | None]] = {}

    def records(self, entries: Iterable[Entry | Record]) -> Iterator[Result]:
        csv.field_size_limit(MAX_FIELD_LENGTH)
        for entry in entries:
            if isinstance(entry, Record):
                yield entry
                continue
            try:
                yield from self._read(entry)
            except UnreadableError as error:
                yield unreadable(entry.message, entry.line, str(error))
        for execution in self._last.values():
            yield from execution.results()

    def _read(self, entry: Entry) -> Iterator[Result]:
        process, message = entry.origin.session or entry.origin.pid, entry.message
        if entry.level in ("ERROR", "FATAL", "PANIC"):
            yield from self._error(entry, process)
        elif message.startswith("AUDIT: "):
            yield from self._audit(entry, process)
        elif entry.level == "LOG" and (found := _LOGGED.match(message)):
            yield from self._logged(entry, process, *found.groups())
        elif (login := login_in(message)) or message.startswith("disconnection: "):
            # A process id is used again, so both ends of a connection clear what it held.
            record = self._record(entry, process, message[:13], Outcome.DISCONNECTED)
            yield from self._finish(process)
            yield record
            self._logins.pop(process, None)
            self._logins.update({process: login} if login else {})
        else:
            yield NOT_A_STATEMENT

    def _finish(self, process: str | None, outcome: Outcome | None = None) -> Iterator[Result]:
        if execution := self._last.pop(process, None):
            yield from execution.results(outcome)

    def _start(self, process: str | None, execution: _Execution) -> Iterator[Result]:
        yield from self._finish(process)
        self._last[process] = execution

    def _record(self, entry: Entry, process: str | None, text: str, outcome: Outcome) -> Record:
        origin, source = entry.origin, self._source
        if origin.time is None:
            raise UnreadableError("its prefix has no time, or is not the one given")
        at = self._clock.read(origin.time)
        user, database, application = self._logins.get(process, (None, None, None))
        connection = origin.session or (origin.pid and f"{origin.pid}/{origin.user or ''}/{origin.database or ''}")
        gap = (
            Gap(Reason.TRUNCATED, "the file ends inside it") if entry.is_cut and outcome is not Outcome.FAILED else None
        )
        return Record(
            text,
            at,
            entry.line,
            _POSTGRES.name,
            Outcome.LOST if gap else outcome,
            f"{at} {origin.pid or origin.session}",
            connection=connection,
            account=origin.user or user,
            client=origin.application or application,
            catalog=origin.database or database or source.database,
            schema=source.schema,
            gap=gap,
        )

    def _logged(
        self, entry: Entry, process: str | None, duration: str | None, step: str | None, text: str
    ) -> Iterator[Result]:
        mode, last = "duration" if duration else "statement", self._last.get(process)
        if step in ("parse", "bind", "execute fetch from"):
            yield REPEATED
        elif last and mode not in last.modes and _same(text, last):
            last.modes.add(mode)
            yield REPEATED
        else:
            prepared = entry.detail.removeprefix("prepare: ") if entry.detail.startswith("prepare: ") else ""
            if _EXECUTE.match(text) and prepared:  # the PREPARE may be in a log that was never mined
                text = "; ".join([*(s for s in _statements(prepared) if _PREPARE.match(s)), text])
            record = self._record(entry, process, text, Outcome.SUCCEEDED if duration else Outcome.STARTED)
            yield from self._start(process, _Execution(record, {mode}))

    def _error(self, entry: Entry, process: str | None) -> Iterator[Result]:
        last = self._last.get(process)
        # A syntax error is logged with no `statement:` line of its own, so the text must be compared.
        if entry.statement:
            is_about_last = last is not None and _same(entry.statement, last)
        else:
            is_about_last = entry.level == "ERROR" and not entry.message.startswith("syntax error")
        if last and is_about_last and "duration" not in last.modes:
            yield from self._finish(process, Outcome.FAILED)
            yield NOT_A_STATEMENT
        elif entry.statement or (entry.level == "ERROR" and entry.origin.user):
            record = self._record(entry, process, entry.statement, Outcome.FAILED)
            yield from self._finish(process)
            yield record
        else:
            yield NOT_A_STATEMENT

    def _audit(self, entry: Entry, process: str | None) -> Iterator[Result]:
        try:
            _, number, _, _, command, _, _, text, *_ = next(csv.reader([entry.message]))
        except (ValueError, csv.Error):
            raise UnreadableError("it is no whole pgAudit record") from None
        last = self._last.get(process)
        if last and (number in last.audited or _continues(text, command, last)):
            last.modes.add("audit")
            last.audited.setdefault(number, command)
            if text == "<previously logged>" or _same(text, last) or _EXECUTE.match(text) or text in last.nested:
                yield REPEATED
            else:
                last.nested[text] = self._record(entry, process, text, Outcome.STARTED)
            return
        # An EXECUTE is audited under the text of its PREPARE.
        if command != "PREPARE" and (head := _PREPARE.match(text)) and len(_statements(text)) == 1:
            text = text[head.end() :]
        record = self._record(entry, process, text, Outcome.STARTED)
        if text in ("<not logged>", "<previously logged>"):
            record = record._replace(outcome=Outcome.LOST, gap=Gap(Reason.REDACTED))
        yield from self._start(process, _Execution(record, {"audit"}, {number: command}))


def _same(text: str, execution: _Execution) -> bool:
    """Whether a text is the execution's own, which may have gained or lost a PREPARE before it."""
    ours, text = execution.record.text.strip(), text.strip()
    if ours == text:
        return True
    if _EXECUTE.match(text):
        return ours.endswith(text) or (bool(execution.audited) and "duration" not in execution.modes)
    return bool(_PREPARE.match(text)) and (text.endswith(ours) or (ours.startswith(text.rstrip(";")) and ours != text))


def _continues(text: str, command: str, last: _Execution) -> bool:
    """pgAudit gives each statement of one text its own id, and the whole text to each."""
    if "audit" not in last.modes:
        return "duration" not in last.modes and _same(text, last)
    if text != last.record.text or ";" not in text.rstrip("; \n"):
        return False
    statements = _statements(text)
    times = max(1, sum(statement.upper().startswith(command.split()[0]) for statement in statements))
    return len(last.audited) < len(statements) and list(last.audited.values()).count(command) < times


def _statements(text: str) -> list[str]:
    return [render(tokens) for tokens in split(tokenize(text, _POSTGRES), ";")]
