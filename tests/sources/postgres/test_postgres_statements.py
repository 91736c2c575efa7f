"""The sequences of messages follow those of PostgreSQL 15 with pgAudit 1.7."""

import json

import pytest

from lineage_miner.core.errors import InputError
from lineage_miner.core.model import Reason


def log(*messages):
    """A message is a text, or a process id and a text."""
    pairs = [(7, message) if isinstance(message, str) else message for message in messages]
    lines = [f"2024-05-01 10:00:00.000 UTC [{pid}] etl@shop {text}".replace("\n", "\n\t") for pid, text in pairs]
    return "\n".join(lines) + "\n"


def said(text):
    return f"LOG:  statement: {text}"


def timed(text):
    return f"LOG:  duration: 0.1 ms  statement: {text}"


def audit(ids, kind, text):
    return f'LOG:  AUDIT: SESSION,{ids},{kind},,,"{text}",<not logged>'


def error(text):
    return "ERROR:  division by zero", f"STATEMENT:  {text}"


ENDED = "LOG:  duration: 0.1 ms"
INSERT, CALL, PREPARE = "insert into t select a from u", "call fill()", "prepare q as select a from u"
COMMITTED = f"begin; {INSERT}; commit"
CASES = {
    "a text may fail after its commit": (
        [said(f"{COMMITTED}; select 1/0"), *error(f"{COMMITTED}; select 1/0")],
        [(COMMITTED, "succeeded")],
    ),
    "but not if that is its end": ([said(f"{COMMITTED};"), *error(f"{COMMITTED};")], [(f"{COMMITTED};", "failed")]),
    "an error names its statement": ([said(INSERT), *error(INSERT)], [(INSERT, "failed")]),
    "other connections come between": (
        [said(INSERT), (8, said("select 1")), *error(INSERT)],
        [(INSERT, "failed"), ("select 1", "started")],
    ),
    "a syntax error is not the last statement's": (
        [said(INSERT), 'ERROR:  syntax error at or near "selec" at character 1', "STATEMENT:  selec"],
        [(INSERT, "started"), ("selec", "failed")],
    ),
    "an error with no text": ([said(INSERT), "ERROR:  division by zero"], [(INSERT, "failed")]),
    "a lexical error with no text": (
        [said(INSERT), 'ERROR:  unterminated quoted string at or near "\'a" at character 8'],
        [(INSERT, "started"), ("", "failed")],
    ),
    "an unknown table with no text comes before its audit row": (
        [audit("1,1", "WRITE,INSERT", INSERT), 'ERROR:  relation "x" does not exist at character 15'],
        [(INSERT, "started"), ("", "failed")],
    ),
    "a duration proves success": (
        [said(INSERT), ENDED, "ERROR:  canceling statement"],
        [(INSERT, "succeeded"), ("", "failed")],
    ),
    "the same text fails after it succeeded": (
        [timed(INSERT), *error(INSERT)],
        [(INSERT, "succeeded"), (INSERT, "failed")],
    ),
    "an idle connection is ended": ([said(INSERT), "FATAL:  terminating connection"], [(INSERT, "started")]),
    "a process crashes": (
        [
            said(INSERT),
            (1, "LOG:  server process (PID 7) was terminated by signal 9: Killed"),
            (1, f"DETAIL:  Failed process was running: {INSERT}"),
        ],
        [(INSERT, "failed")],
    ),
    "verbose errors": (
        [f"LOG:  00000: statement: {INSERT}", "LOCATION:  exec_simple_query", "ERROR:  22012: no", error(INSERT)[1]],
        [(INSERT, "failed")],
    ),
    "a routine's message is no statement": (
        [said(CALL), said("drop table u"), "CONTEXT:  PL/pgSQL function fill()", f"STATEMENT:  {CALL}"],
        [(CALL, "started")],
    ),
    "a text that holds a log line": ([said("select '\nx LOG:  y\n\n'")], [("select '\nx LOG:  y\n\n'", "started")]),
    "three modes at once": (
        [said(INSERT), audit("1,1", "WRITE,INSERT", INSERT), ENDED, said(INSERT), audit("2,1", "WRITE,INSERT", INSERT)],
        [(INSERT, "succeeded"), (INSERT, "started")],
    ),
    "three modes and the extended protocol": (
        [
            f"LOG:  duration: 0.1 ms  parse P_0: {INSERT}",
            *(
                message
                for ids in ("1,1", "2,1")
                for message in (
                    audit(ids, "WRITE,INSERT", INSERT),
                    f"LOG:  duration: 0.1 ms  bind P_0: {INSERT}",
                    f"LOG:  execute P_0: {INSERT}",
                    ENDED,
                )
            ),
        ],
        [(INSERT, "succeeded")] * 2,
    ),
    "two statements in one text, twice": (
        [audit(f"{n},1", "READ,SELECT", "select 1; select 2") for n in range(1, 5)],
        [("select 1; select 2", "started")] * 2,
    ),
    "a procedure writes again after emptying": (
        [
            audit("1,1", "FUNCTION,EXECUTE", CALL),
            audit("1,2", "WRITE,INSERT", INSERT),
            audit("1,3", "WRITE,TRUNCATE TABLE", "truncate t"),
            audit("1,4", "WRITE,INSERT", INSERT),
            audit("1,4", "READ,SELECT", "<previously logged>"),
        ],
        [
            (f"{CALL}\n; nested only{part}", "started")
            for part in (" ", *(f"\n; {t}\n" for t in (INSERT, "truncate t", INSERT)))
        ],
    ),
    "a failed call undoes what it ran": (
        [said(CALL), audit("1,1", "WRITE,INSERT", INSERT), *error(CALL)],
        [(CALL, "failed"), (INSERT, "failed")],
    ),
    "a failed call that was never logged": (
        [audit("1,1", "WRITE,INSERT", INSERT), "ERROR:  no", "CONTEXT:  PL/pgSQL function fill()", error(CALL)[1]],
        [(INSERT, "lost"), (CALL, "failed")],
    ),
    "an EXECUTE brings its PREPARE": (
        [said("execute q"), f"DETAIL:  prepare: {PREPARE}", audit("1,1", "READ,SELECT", PREPARE)],
        [(f"{PREPARE}; execute q", "started")],
    ),
    "an audited EXECUTE fails": (
        [audit("1,1", "READ,SELECT", PREPARE), *error("execute q")],
        [("select a from u", "failed")],
    ),
    "a failed EXECUTE is not the last statement": (
        [audit("1,1", "WRITE,INSERT", INSERT), *error("execute nothing")],
        [(INSERT, "started"), ("execute nothing", "failed")],
    ),
}


@pytest.mark.parametrize(("messages", "expected"), CASES.values(), ids=CASES)
def test_outcomes(results, records, messages, expected):
    content = log(*messages)
    assert [(record.text, record.outcome.value) for record in records(content)] == expected
    assert len(results(content)) == sum(content.count(f"@shop {level}:  ") for level in ("LOG", "ERROR", "FATAL"))


@pytest.mark.parametrize("rest", ["", "\njoin v using (a)\n"], ids=["the file ends", "a tab was lost"])
def test_cut_text_is_a_gap(records, rest):
    assert records(log(said("select 1;"), said(INSERT)).rstrip() + rest)[1].gap.reason is Reason.TRUNCATED


def test_an_error_cut_short_still_counts(records):
    assert [record.outcome.value for record in records(log(said(INSERT), *error(INSERT))[:-8])] == ["failed"]


def test_a_translated_log_is_refused(records):
    with pytest.raises(InputError, match="lc_messages"):
        records(log(f"LOG:  Anweisung: {INSERT}"))


def jsonlog(session, message, **more):
    row = {"timestamp": "2024-05-01 10:00:00.000 UTC", "pid": 7, "session_id": session, "message": message}
    return json.dumps({"error_severity": "LOG"} | row | more) + "\n"


def test_line_ends_do_not_depend_on_the_format(records):
    text = "select 1\r\nfrom t\n"
    assert records(jsonlog("a.7", f"statement: {text}"))[0].text == records(log(said(text)))[0].text


def test_a_process_id_used_again_is_another_connection(records):
    content = jsonlog("a.7", f"statement: {INSERT}") + jsonlog("b.7", "no", error_severity="ERROR", statement=INSERT)
    assert [(r.connection, r.outcome.value) for r in records(content)] == [("a.7", "started"), ("b.7", "failed")]


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([said("/* a */ (select 1)"), said("BEGIN"), audit("1,1", "READ,SELECT", "select 2")], {"any"}),
        ([said("copy (select a from t) to stdout"), said("COPY s.t (a) TO stdout;")], {"any"}),
        ([said("copy auto from stdin"), said("copy t (a) from 'to'")], {"write"}),
        ([timed("select 1")], {"fast"}),
        (["LOG:  duration: 250.3 ms  statement: select 1"], {"slow"}),
        (
            [said(INSERT), said(f"with c as (select 1) {INSERT}"), audit("1,1", "WRITE,DELETE", "delete from t")],
            {"write"},
        ),
        ([said("drop table t"), ENDED, said("select a into t from u"), said("begin; drop table u")], {"definition"}),
        (error("select 1"), {None}),
    ],
)
def test_a_statement_says_why_it_was_logged(records, messages, expected):
    assert {record.logged_as for record in records(log(*messages))} == expected


def test_pg_dump_is_known_without_an_application_name_and_only_while_it_runs(records):
    copy = "COPY public.t (a) TO stdout;"
    found = records(log(*map(said, ["SET synchronize_seqscans TO off", copy, "select a from t", copy])))
    assert [record.client for record in found] == ["pg_dump", "pg_dump", None, None]
