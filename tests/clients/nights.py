"""Has a real client run its pipeline on a real server, three times unchanged and once changed, and keeps the log.

The runs are seconds apart. The log's times are moved so that each run has a night of its own; nothing else is edited.
"""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import pytest
import servers

PIPELINES = Path(__file__).with_name("pipelines")
KEPT = Path(__file__).parents[2] / "build/client-tests"
SET_UP, *NIGHTS = (datetime(2026, 3, day, 2) for day in range(1, 6))
REQUIREMENTS = {
    "sqlalchemy": ("SQLAlchemy~=2.1.10", "psycopg[binary]", "PyMySQL"),
    "dlt": ("dlt[postgres,sqlalchemy]~=1.31.0", "PyMySQL"),
    "sqlmesh": ("sqlmesh[mysql]~=0.236.4", "psycopg2-binary"),
    "iceberg": ("pyspark~=4.1.0", "pandas<3", "pyarrow"),
    "dbt": ("dbt-core~=1.10.23", "dbt-postgres~=1.9.1"),
}
NO_TELEMETRY = {"RUNTIME__DLTHUB_TELEMETRY": "false", "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true"}
NO_TELEMETRY |= {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
TIMES = {
    "postgres": (r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "%Y-%m-%d %H:%M:%S"),
    "mariadb": (r"^\d{6} [ \d]\d:\d\d:\d\d", "%y%m%d %H:%M:%S"),
}


def _run(*command, cwd=None, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | NO_TELEMETRY | variables
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


def _needed(path, package):
    if not (path and Path(path).exists()):
        pytest.skip(f"Debian's {package} is not installed")
    return path


def python_with(client):
    """A Python that has the client. Its environment stays in build/ for the next run."""
    if client not in REQUIREMENTS:
        return sys.executable
    uv = partial(_run, sys.executable, "-m", "uv", UV_NATIVE_TLS="true", UV_PYTHON_DOWNLOADS="never")
    uv("venv", "--allow-existing", "--python", sys.executable, KEPT / client)
    uv("pip", "install", "--python", KEPT / client, *REQUIREMENTS[client])
    return KEPT / client / "bin/python"


@contextmanager
def _pgbouncer(server):
    """The port of a pool in front of the server. Its connections last from night to night."""
    program = _needed(shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin"), "pgbouncer")
    port = servers.free_port()
    (server.folder / "users.txt").write_text('"admin" ""\n')
    (server.folder / "pool.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = trust\nauth_file = users.txt\npool_mode = transaction\n"
    )
    owner = "postgres" if os.geteuid() == 0 else None
    options = {"cwd": server.folder, "user": owner, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([program, "pool.ini"], **options) as pool:
        try:
            assert any("process up" in line for line in pool.stderr)
            yield port
        finally:
            pool.kill()


@contextmanager
def _server(client, engine):
    if engine == "mariadb":
        with servers.mariadb() as server:
            yield server, server.port
        return
    settings = {"log_timezone": "UTC"}
    if client == "jdbc":  # which logs each of parse, bind and execute
        settings |= {"log_statement": "none", "log_min_duration_statement": 0}
    if client == "pgaudit":
        _needed(next(Path("/usr/lib/postgresql").glob("*/lib/pgaudit.so"), None), "postgresql-VERSION-pgaudit")
        settings |= {"shared_preload_libraries": "pgaudit", "pgaudit.log": "all", "pgaudit.log_relation": "on"}
    with servers.postgres(**settings) as server:
        if client == "pgbouncer":
            with _pgbouncer(server) as port:
                yield server, port
        else:
            yield server, server.port


def _command(client, server, database, night):
    if client == "pgaudit":
        flags = "-v", f"first={night == NIGHTS[0]}", "-v", f"changed={night == NIGHTS[-1]}", "-v", "ON_ERROR_STOP=1"
        return server.programs / "psql", "-X", *flags, "-f", PIPELINES / "with_pgaudit.sql", server.url(database)
    if client == "jdbc":
        scheme, jar, package = {
            "postgresql": ("postgresql", "postgresql.jar", "libpostgresql-jdbc-java"),
            "mysql": ("mariadb", "mariadb-java-client.jar", "libmariadb-java"),
        }[server.scheme]
        _needed(shutil.which("javac"), "default-jdk-headless")
        url = f"jdbc:{scheme}://127.0.0.1:{server.port}/{database}"
        return "java", "-cp", _needed(f"/usr/share/java/{jar}", package), PIPELINES / "WithJdbc.java", url
    return python_with(client), PIPELINES / f"with_{client}.py"


def moved(text, engine, start):
    pattern, spelling = TIMES[engine]
    first = datetime.strptime(re.search(pattern, text, re.M)[0], spelling)
    return re.sub(
        pattern, lambda at: (start + (datetime.strptime(at[0], spelling) - first)).strftime(spelling), text, flags=re.M
    )


def capture(client, engine, scratch):
    """The server's log of the set-up and of four nights, in the database CLIENT_ENGINE."""
    database, pieces = f"{client}_{engine}", []
    with _server(client, engine) as (server, port), server.log.open(errors="surrogateescape") as log:

        def keep(start):
            pieces.append(moved(log.read(), engine, start))
            if engine == "mariadb":  # whose log gives a time only when the second changes
                time.sleep(1)

        server.script(f"create database {database}")
        server.script((PIPELINES / "shop.sql").read_text(), database)
        keep(SET_UP)
        for night in NIGHTS:
            day = (night - timedelta(1)).date()
            rows = ", ".join(f"({night.day}{buyer}, {buyer}, 20, 2, 'paid', '{day}')" for buyer in (1, 2))
            server.script(f"insert into orders values {rows}", database)
            _run(
                *_command(client, server, database, night),
                cwd=scratch,
                HOME=str(scratch),
                URL=f"{server.scheme}://admin@127.0.0.1:{port}/{database}",
                MART="mart" if engine == "postgres" else f"{database}_mart",
                DAY=str(night.date()),
                CHANGED="yes" * (night == NIGHTS[-1]),
            )
            keep(night)
    return "".join(pieces)
