"""A real PostgreSQL judges what `impact` says of stars, probes and bare names."""

import psycopg
import pytest
import servers
from star_cases import CASES, CHANGES, ROWS, TABLES, said_to_break, snapshot_of


def outcome(connection, case, change=None):
    """The rows of a case's last statement after a change, or None if something is refused or fails."""
    try:
        with connection.transaction(force_rollback=True):
            for sql in (*TABLES, *ROWS, *case.definitions, *filter(None, [change]), *case.workload.split("; ")):
                cursor = connection.execute(sql)
            return sorted(cursor.fetchall()) if cursor.description else []
    except psycopg.Error:
        return None


@pytest.mark.real
def test_the_changes_that_break_each_case(tmp_path):
    with servers.postgres() as server, server.connect() as connection:
        found = []
        for case in CASES:
            before = outcome(connection, case)
            assert before is not None, case
            after = {name: outcome(connection, case, sql) for name, sql in CHANGES.items()}
            broken = [name for name, rows in after.items() if rows is None or (name != "x" and rows != before)]
            found.append(case._replace(broken_by=" ".join(broken)))
    assert found == CASES
    snapshot = snapshot_of(tmp_path, CASES)
    assert [case._replace(broken_by=said_to_break(snapshot, n)) for n, case in enumerate(CASES)] == found
