"""Turns server messages into statements. One execution may be logged several times, and its failure apart from it."""

from __future__ import annotations

import csv
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile

from lineage_miner.attribution.precedence import without_host
from lineage_miner.config import Source
from lineage_miner.core.model import FAST_SECONDS, Gap, LoggedAs, Outcome, Reason
from lineage_miner.parse.sql.text.lexer import NESTED
from lineage_miner.sources.csv_files import MAX_FIELD_LENGTH
from lineage_miner.sources.postgres.connections import Connection, runs_all_that_follows
from lineage_miner.sources.postgres.executions import (
    COMMENTS,
    EXECUTE,
    PREPARE,
    Audited,
    Execution,
    Mode,
    Part,
    holds,
    statements_in,
)
from lineage_miner.sources.postgres.messages import Entry, login_in, parameters_in, query_text_in
from lineage_miner.sources.postgres.upkeep import is_upkeep_within
from lineage_miner.sources.records import (
    INTERNAL,
    NOT_A_STATEMENT,
    REPEATED,
    Record,
    Results,
    SetAside,
    UnreadableError,
    compact_json,
    unreadable,
)
from lineage_miner.sources.times import Clock

_RELATIONS = frozenset(("TABLE", "VIEW", "MATERIALIZED VIEW", "FOREIGN TABLE"))
_LOGGED = re.compile(
    r"(?:duration: (\d+\.?\d*) ms\s+)?(?:statement|(execute fetch from|execute|parse|bind) [^\n]*?):(?: |$)"
)
_FIRST_WORD = re.compile(rf"{COMMENTS}[(\s]*(\w*)")
_WRITES = frozenset("insert update delete merge truncate copy execute prepare explain with".split())
_ONLY_UNDER_ALL = frozenset("select with table values begin start commit rollback set show call do fetch".split())
_CHANGE = re.compile(
    r"\b(?:into|update|delete|truncate|copy|execute|create|alter|drop|grant|revoke|comment|refresh)\b", re.IGNORECASE
)
_COPY_TO = re.compile(r"copy\s*(?:\(|[\w.\"]+\s*(?:\([^)]*\)\s*)?\bto\b)", re.IGNORECASE)
_AUDIT_CLASSES: dict[str, LoggedAs] = {"READ": "any", "WRITE": "write"}
_BARE_DURATION = re.compile(r"duration: [\d.]+ ms\s*")
_SYNTAX_ERROR = re.compile(r" at or near | at end of input")
_CRASH = re.compile(r"(?:server process|client backend) \(PID (\d+)\) (?:was terminated|exited)")
_CUT = Gap(Reason.TRUNCATED, "its text is cut off by the end of the file or a stray line")
_MAYBE_UNDONE = Gap(Reason.OPEN_TRANSACTION, "it may be part of a routine that failed; add `function` to pgaudit.log")
_MAYBE_IN_BATCH = Gap(Reason.OPEN_TRANSACTION, "it may be in a batch that failed; log all, with %v in log_line_prefix")
_PLAN = re.compile(r"duration: [\d.]+ ms\s+plan:\s*")
_SET_CONFIG = re.compile(r"\bset_config\s*\([^()]*\)", re.IGNORECASE)
_PARAMETER = re.compile(r"\$(\d+)(?:::\w+)?")
_HAS_A_QUERY = "select|with|values|table|create|refresh|declare|explain|insert|update|delete|merge"
_NO_EXPRESSION = re.compile(rf"{COMMENTS}(?:[(\s]*(?:{_HAS_A_QUERY})\b|[\w.]+\s*:=)", re.IGNORECASE)
_WEST_OF_GREENWICH = re.compile(r"(?:GMT|UTC)([-+])(\d\d?)(:\d\d)?$")
_AT_ONCE = 2_000_000
_HELD_LINES = 3_000
"""For so many lines at least, a later message may still change what became of a session's earlier statements."""


def _announced_as(text: str) -> LoggedAs:
    """The least that log_statement must be set to for a text to be logged: `all`, `mod` or `ddl`."""
    word = found[1].lower() if (found := _FIRST_WORD.match(text)) else ""
    may_change = word == "with" or ";" in text[:-1] or "into" in text.lower()
    if word == "copy" and not may_change and _COPY_TO.search(text):
        return "any"
    may_change &= word != "do" or len(statements_in(text)) > 1
    if word in _ONLY_UNDER_ALL and not (may_change and _CHANGE.search(text)):
        return "any"
    return "write" if word in _WRITES else "definition"


def _with_settings(text: str, parameters: dict[str, str]) -> str:
    """A text with the values of the parameters that `set_config` is given. No other value is ever used."""

    def filled(call: re.Match[str]) -> str:
        given = _PARAMETER.sub(lambda found: parameters.get(found[1], found[0]), call[0])
        return re.sub(r"'(?:t|true|on)'\s*\)$", "true)", given)

    return _SET_CONFIG.sub(filled, text)


class Reader:
    """Gives one result for each entry, though not always in their order."""

    def __init__(self, source: Source, clock: Clock) -> None:
        self._source = source
        self._clock = clock
        # By process id, of which a server has only so many, however many sessions it sees.
        self._connections: defaultdict[str | None, Connection] = defaultdict(Connection)
        self._queries: dict[str, Entry] = {}
        """The last messages of the audited queries, which parallel workers repeat."""
        self._kinds: set[LoggedAs | None] = set()
        self._has_only_plans = True

    def records(self, entries: Iterable[Entry | Record | SetAside]) -> Results:
        csv.field_size_limit(MAX_FIELD_LENGTH)
        next_sweep = _HELD_LINES
        for entry in entries:
            if not isinstance(entry, Entry):
                yield entry
                continue
            try:
                yield from self._read(entry)
            except UnreadableError as error:
                yield unreadable(entry.message, entry.line, str(error))
            if entry.line > next_sweep:
                next_sweep = entry.line + max(_HELD_LINES, len(self._connections))
                yield from self._release_before(entry.line - _HELD_LINES)
        for connection in self._connections.values():
            yield from connection.release()

    def _release_before(self, line: int) -> Results:
        self._queries = {text: entry for text, entry in self._queries.items() if entry.line >= line}
        for connection in self._connections.values():
            if len(connection.held) > 1:
                yield from connection.release(sum(each.record.line < line for each in connection.held[:-1]))

    def _read(self, entry: Entry) -> Results:
        pid, session, message = entry.origin.pid, entry.origin.session, entry.message
        if session and self._connections[pid].session not in (None, session):
            yield from self._connections.pop(pid).release()
        connection = self._connections[pid]
        connection.session = session or connection.session
        if entry.level in ("ERROR", "FATAL", "PANIC"):
            yield from [REPEATED] if entry.is_of_worker else self._error(entry, connection)
        elif entry.statement:  # a routine's own message: the server attaches no STATEMENT to the ones below
            yield NOT_A_STATEMENT
        elif message.startswith("AUDIT: "):
            yield from self._audit(entry, connection)
        elif entry.level != "LOG":
            yield NOT_A_STATEMENT
        elif found := _LOGGED.match(message):
            yield from self._logged(entry, connection, found[1], found[2], _tidy(message[found.end() :]))
        elif (found := _PLAN.match(message)) and (text := query_text_in(message[found.end() :])):
            yield from self._planned(entry, connection, _tidy(text))
        else:
            yield from self._event(entry, connection)

    def _event(self, entry: Entry, connection: Connection) -> Results:
        pid, message = entry.origin.pid, entry.message
        if (login := login_in(message)) or message.startswith("disconnection: "):
            # A process id is used again, so both ends of a session clear what it held.
            record = self._record(entry, message[:13], Outcome.DISCONNECTED)
            yield from self._connections.pop(pid).release()
            if login:
                self._connections[pid].login = login
            yield record
            return
        if _BARE_DURATION.fullmatch(message):
            announced = next((each for each in reversed(connection.held) if not each.is_only_audited), None)
            if announced and announced.is_announced and not announced.has_ended:
                yield from self._take_in_audited(connection, announced) if runs_all_that_follows(announced) else ()
                announced.modes.add("duration")
        elif (crash := _CRASH.match(message)) and (last := self._connections[crash[1]].last) and not last.has_ended:
            running = _tidy(entry.detail.removeprefix("Failed process was running: "))
            if running and (last.text.startswith(running) or last.is_logged_as(running)):  # it may be only the start
                yield from self._connections[crash[1]].release(outcome=Outcome.FAILED)
        yield NOT_A_STATEMENT

    def _at(self, entry: Entry) -> int:
        time = entry.origin.time
        if time is None or entry.origin.pid is None:
            raise UnreadableError("its time or process cannot be told (give --log-line-prefix for a stderr log)")
        if time[-1].isdecimal() and (zone := _WEST_OF_GREENWICH.search(time)):  # as POSIX has it
            time = f"{time[: zone.start()]}{'-' if zone[1] == '+' else '+'}{zone[2]:0>2}{zone[3] or ':00'}"
        return self._clock.read(time)

    def _record(self, entry: Entry, text: str, outcome: Outcome, logged_as: LoggedAs | None = None) -> Record:
        _, pid, session, user, database, application, _ = entry.origin
        at, connection = self._at(entry), self._connections[pid]
        is_cut = entry.is_cut and outcome in (Outcome.STARTED, Outcome.SUCCEEDED)
        client = application or connection.client
        parameters = parameters_in(entry.detail) if entry.detail and logged_as != "any" else None
        self._kinds.add(logged_as)
        return Record(
            text,
            at,
            entry.line,
            "postgres",
            Outcome.LOST if is_cut else outcome,
            f"{at} {pid}",
            connection=session or f"{pid}/{user or ''}/{database or ''}",
            account=user or connection.login[0],
            client=client and without_host(client),
            catalog=database or connection.login[1] or self._source.database,
            schema=self._source.schema,
            gap=_CUT if is_cut else None,
            has_session_id=bool(session),
            logged_as=logged_as,
            literals=compact_json(parameters) if parameters else None,
        )

    def _logged(
        self, entry: Entry, connection: Connection, milliseconds: str | None, step: str | None, text: str
    ) -> Results:
        self._has_only_plans = False
        if step not in (None, "execute"):
            yield REPEATED
            return
        mode: Mode = "duration" if milliseconds else "execute" if step else "statement"
        whole, last = text, connection.last
        if entry.detail.startswith("prepare: ") and EXECUTE.match(text):  # its PREPARE may never have been mined
            whole = "; ".join([*filter(PREPARE.match, statements_in(entry.detail.removeprefix("prepare: "))), text])
        elif entry.detail and "$" in text and _SET_CONFIG.search(text):
            whole = _with_settings(text, parameters_in(entry.detail))
        connection.follow(whole)
        is_fast = bool(milliseconds) and float(milliseconds or 0) < 1000 * FAST_SECONDS
        logged_as: LoggedAs = ("fast" if is_fast else "slow") if milliseconds else _announced_as(text)
        # `statement:` always comes first, but pgAudit writes at the bind, before `execute:`.
        if mode != "statement" and last and mode not in last.modes and not last.has_ended:
            if last.is_logged_as(text):
                copies = [connection.held.pop()]
            elif not (copies := connection.taken(text)) and milliseconds and (is_fast or "fast" in self._kinds):
                record = self._record(entry, whole, Outcome.SUCCEEDED, logged_as)
                execution = Execution(record, text, {mode}, entry.origin.transaction, bool(step))
                yield from self._take_in_audited(connection, execution)  # or they would have had durations
                yield from connection.hold(execution)
                return
            if copies:
                yield from self._merged(connection, copies, mode, text, whole, logged_as)
                connection.held[-1].is_extended |= bool(step)
                return
        record = self._record(entry, whole, Outcome.SUCCEEDED if milliseconds else Outcome.STARTED, logged_as)
        yield from connection.hold(Execution(record, text, {mode}, entry.origin.transaction, bool(step)))

    def _merged(
        self, connection: Connection, copies: list[Execution], mode: Mode, text: str, whole: str, logged_as: LoggedAs
    ) -> Results:
        """Make one execution of a message and its earlier copies. The server's own text has all the comments."""
        first = copies[0]
        if not first.is_announced and not EXECUTE.match(text):
            has_values = first.record.text != first.text and whole == text
            first.text, first.record = text, first.record._replace(text=first.record.text if has_values else whole)
        if "plan" in first.modes and not first.audited:
            first.record = first.record._replace(logged_as=logged_as)
        first.modes.add(mode)
        first.parts += [part for other in copies[1:] for part in other.parts]
        yield from [REPEATED] * len(copies)
        yield from connection.hold(first)

    def _take_in_audited(self, connection: Connection, caller: Execution) -> Results:
        count = sum(1 for _ in takewhile(lambda each: each.is_only_audited, reversed(connection.held)))
        for execution in [connection.held.pop() for _ in range(count)][::-1]:
            yield from caller.take_in(execution)

    def _planned(self, entry: Entry, connection: Connection, text: str) -> Results:
        """The results for auto_explain's message, which it writes for each statement of a text, with all of it."""
        last = connection.last
        if entry.context:  # a routine ran it
            if not self._has_only_plans:
                yield REPEATED
            elif is_upkeep_within(text, ""):
                yield INTERNAL
            else:
                yield self._record(entry, f"{NESTED}; {_as_statement(text)}", Outcome.SUCCEEDED)
        elif last and last.is_logged_as(text) and (not last.plans or last.plans < len(statements_in(text))):
            last.plans += 1
            yield REPEATED
        elif last and last.is_only_audited and holds(text, last.text):
            yield REPEATED
        else:  # no SET, DDL or ROLLBACK has a plan, so such a log never has every statement
            record = self._record(entry, text, Outcome.STARTED, "slow")
            yield from connection.hold(Execution(record, text, {"plan"}, entry.origin.transaction, plans=1))

    def _error(self, entry: Entry, connection: Connection) -> Results:
        text, last, transaction = _tidy(entry.statement), connection.last, entry.origin.transaction
        caller = next((each for each in reversed(connection.held) if not each.is_only_audited), None)
        failed: list[Execution] = []
        if last and not last.has_ended and _is_about(entry, text, last):
            failed = [connection.held.pop()]
        elif caller and caller is not last and not caller.has_ended and text == caller.text:
            yield from self._take_in_audited(connection, caller)
            failed = [connection.held.pop()]
        elif text and last and not last.is_logged_as(text) and _may_share(last.transaction, transaction):
            failed = connection.taken(text)
            kept = max((n + 1 for n, each in enumerate(failed) if "COMMIT" in each.audited.values()), default=0)
            connection.held += failed[:kept]
            failed = failed[kept:]
        if not (failed or text or (entry.level == "ERROR" and (last or entry.origin.user or connection.login[0]))):
            yield NOT_A_STATEMENT
            return
        # Even with no text, it ends a transaction.
        own = NOT_A_STATEMENT if failed else self._record(entry, text, Outcome.FAILED)
        yield from self._undo_batch(entry, connection)
        # Where calls are not audited, what a routine ran looks like a statement of its own.
        if not failed and entry.in_routine and connection.last and connection.last.is_only_audited:
            yield from connection.held.pop().results(Outcome.LOST, _MAYBE_UNDONE)
        yield from connection.release()
        for execution in failed:
            yield from execution.results(Outcome.FAILED)
        yield own

    def _undo_batch(self, error: Entry, connection: Connection) -> Results:
        """Fail what was sent along with a statement that failed, or doubt it where the log cannot tell."""
        transaction, last = error.origin.transaction, connection.last
        shows_savepoints = not self._kinds.isdisjoint(("any", "fast"))
        while connection.is_in_batch(transaction) and shows_savepoints:
            yield from connection.held.pop().results(Outcome.FAILED)
        is_close = last and last.is_extended and self._at(error) - (last.record.at or 0) < _AT_ONCE
        if connection.is_in_batch(transaction) or (is_close and not transaction and not connection.in_block):
            for execution in (each for each in connection.held if each.transaction == transaction):
                execution.record = execution.record._replace(gap=execution.record.gap or _MAYBE_IN_BATCH)

    def _audit(self, entry: Entry, connection: Connection) -> Results:
        try:
            _, number, part, class_, command, kind, name, text, given, *_ = next(csv.reader([entry.message]))
        except (ValueError, csv.Error):
            raise UnreadableError("it is no whole pgAudit record") from None
        self._has_only_plans, text = False, _tidy(text)
        if (number, part) == ("1", "1") or number != "1":
            connection.is_worker = number == "1" and self._repeats_a_leader(entry, connection, text)
        if entry.is_of_worker or connection.is_worker:
            yield REPEATED
            return
        if text == "<not logged>" and command in ("BEGIN", "START TRANSACTION", "COMMIT", "ROLLBACK"):
            text = command
        yield from self._audited(entry, connection, (number, class_, command, given), text)
        last = connection.held[-1]
        last.class_ = class_
        if class_ == "READ":
            self._queries[text] = entry
        if kind in _RELATIONS and name and last.record.gap:
            last.objects.append(Audited(part, class_, command, name))

    def _repeats_a_leader(self, entry: Entry, connection: Connection, text: str) -> bool:
        """Whether a process is a parallel worker, in a log that does not say. A worker has no user."""
        leader = self._queries.get(text)
        if not leader or entry.origin.user or connection.login[0] or leader.origin.pid == entry.origin.pid:
            return False
        has_user = leader.origin.user or self._connections[leader.origin.pid].login[0]
        return bool(has_user) or self._at(entry) - self._at(leader) < _AT_ONCE

    def _audited(self, entry: Entry, connection: Connection, row: tuple[str, str, str, str], text: str) -> Results:
        (number, class_, command, given), last = row, connection.last
        if last and (number in last.audited or last.goes_on_with(text, command)):
            last.modes.add("audit")
            last.audited.setdefault(number, command)
            is_own = last.is_logged_as(text) or holds(last.text, text)
            is_same_row = class_ == "DDL" and last.parts and last.parts[-1].record.text == text
            if is_own or is_same_row or text == "<previously logged>" or command == "EXECUTE":
                yield REPEATED
            else:
                part = _as_statement(text) if command == "SELECT" else text
                yield from last.add_part(Part(self._record(entry, part, Outcome.STARTED), class_))
            return
        ran = text
        if command != "PREPARE" and (head := PREPARE.match(text)) and len(statements_in(text)) == 1:
            ran = text[head.end() :]  # an EXECUTE
        elif "$" in text and not given.startswith("<") and _SET_CONFIG.search(text):
            values = ("'{}'".format(value.replace("'", "''")) for value in next(csv.reader([given]), []))
            ran = _with_settings(text, {str(place): value for place, value in enumerate(values, 1)})
        connection.follow(ran)
        is_of_session = entry.message.startswith("AUDIT: SESSION")  # the other kind is of chosen tables only
        record = self._record(entry, ran, Outcome.STARTED, _AUDIT_CLASSES.get(class_ * is_of_session, "definition"))
        if text in ("<not logged>", "<previously logged>"):
            record = record._replace(outcome=Outcome.LOST, gap=Gap(Reason.REDACTED))
        yield from connection.hold(
            Execution(record, text, {"audit"}, entry.origin.transaction, audited={number: command})
        )


def _as_statement(text: str) -> str:
    """A query for what a routine ran, which may be a bare expression."""
    return text if _NO_EXPRESSION.match(text) else f"select {text}"


def _may_share(transaction: str | None, other: str | None) -> bool:
    return not transaction or not other or transaction == other


def _tidy(text: str) -> str:
    """The text as all three file formats can give it."""
    return text.strip().replace("\r\n", "\n")


def _is_about(error: Entry, text: str, last: Execution) -> bool:
    """Whether an error is about the last statement. One that cannot be parsed has no message of its own."""
    if not _may_share(last.transaction, error.origin.transaction) and last.is_only_audited:
        return False
    if last.is_only_audited and last.class_ == "DDL" and len(statements_in(last.text)) == 1:
        return False  # pgAudit logs that once it has run
    if text:
        return last.is_logged_as(text) or (error.is_cut and last.text.startswith(text))
    if error.level != "ERROR" or _SYNTAX_ERROR.search(error.message):
        return False
    # An error with a position comes before running, and only `statement:` is logged that early.
    return "statement" in last.modes or not error.has_position
