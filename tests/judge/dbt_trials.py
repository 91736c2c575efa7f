"""Runs `dbt_project/` on a real PostgreSQL for some nights, then builds each edit on a copy and runs the readers.

The folder gets the nights' log, production's manifest, and for each edit its manifest for CI and what broke.
"""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import servers
from dbt_edits import PROJECT, Edit
from dbt_shop import READERS, SET_UP, rows_of_day
from nights import NIGHTS, NO_TELEMETRY, moved, python_with
from nights import SET_UP as FIRST_DAY

_SERVE_DBT = """
import json, os, sys
from dbt.cli.main import dbtRunner
answers, sys.stdout = sys.stdout, sys.stderr
for line in sys.stdin:
    os.environ["PGDATABASE"], arguments = json.loads(line)
    done = dbtRunner().invoke(["--log-level", "none", "--log-level-file", "none", *arguments])
    failed = [each for each in getattr(done.result, "results", ()) if each.status in ("error", "fail")]
    faults = [f"{each.node.unique_id}: {each.message}" for each in failed]
    print(json.dumps(faults or ([] if done.success else [str(done.exception)])), file=answers, flush=True)
"""


@contextmanager
def _dbt(server, project):
    """A function that runs a command of dbt and returns its faults. One process runs all, since dbt starts slowly."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | NO_TELEMETRY
    options = {"env": variables | {"PGPORT": str(server.port)}, "cwd": project, "text": True}
    command = ["nice", python_with("dbt"), "-c", _SERVE_DBT]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as process:

        def run(database, verb, target, *arguments):
            arguments = [verb, "--target", target, "--target-path", f"../{target}", *map(str, arguments)]
            print(json.dumps([database, arguments]), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield run


def _results(server, database):
    """What each reader's queries give."""
    results = {}
    for reader, queries in READERS.items():
        with server.connect(database, reader) as connection:
            try:
                found = [connection.execute(query) for query in queries]
                results[reader] = [([c.name for c in rows.description], sorted(map(repr, rows))) for rows in found]
            except psycopg.Error as error:
                results[reader] = type(error).__name__
    return results


def _run_nights(server, dbt, nights):
    server.script("create database shop;" + "".join(f"create user {name} superuser;" for name in (*READERS, "dbt")))
    with server.log.open() as log:
        server.script(SET_UP, "shop")
        pieces = [moved(log.read(), "postgres", FIRST_DAY)]
        for number, night in enumerate(nights):
            server.script(rows_of_day(number), "shop")
            assert not (faults := dbt("shop", "build", "prod")), faults
            assert all(isinstance(each, list) for each in _results(server, "shop").values())
            server.client("pg_dump", "shop")
            pieces.append(moved(log.read(), "postgres", night))
    server.script("alter system set log_statement = 'none'; select pg_reload_conf();")
    return "".join(pieces)


def _built(server, dbt, day):
    """The faults of the next night's build on a copy of production, and what the readers then get."""
    server.script("drop database if exists trial with (force);")
    server.script("select pg_terminate_backend(pid) from pg_stat_activity where datname = 'shop';")
    server.script("create database trial template shop;")
    server.script(rows_of_day(day), "trial")
    return dbt("trial", "build", "prod"), _results(server, "trial")


def _reset(project, edit):
    for folder in (each for each in project.iterdir() if each.is_dir()):
        shutil.rmtree(folder)
    shutil.copytree(PROJECT, project, dirs_exist_ok=True)
    edit.apply(project)


def record(folder, edits, nights=3):
    """Record those of the edits that the folder lacks."""
    if not (edits := [edit for edit in edits if not (folder / f"{edit.name}.truth").exists()]):
        return
    (folder / "production").mkdir(parents=True, exist_ok=True)
    settings = {"log_timezone": "UTC", "log_line_prefix": "%m [%p] %q%u@%d "}
    with tempfile.TemporaryDirectory() as scratch, servers.postgres(**settings) as server:
        project = shutil.copytree(PROJECT, Path(scratch, "project"))
        with _dbt(server, project) as dbt:
            (folder / "production/postgresql.log").write_text(_run_nights(server, dbt, NIGHTS[:nights]))
            shutil.copy(Path(scratch, "prod/manifest.json"), folder / "production")
            _reset(project, Edit("nothing", ()))
            _, usual = _built(server, dbt, nights)
            deferred = [
                "--defer",
                "--state",
                folder / "production",
                "--select",
                "state:modified+",
                "config.schema:finance",
            ]
            for edit in edits:
                _reset(project, edit)
                verb, options = ("compile", deferred) if edit.made_by == "defer" else (edit.made_by, [])
                assert not (faults := dbt("shop", verb, "ci", *options)), (edit.name, faults)
                shutil.copy(Path(scratch, "ci/manifest.json"), folder / f"{edit.name}.json")
                faults, results = _built(server, dbt, nights)
                truth = {"faults": faults, "readers": [name for name in READERS if results[name] != usual[name]]}
                (folder / f"{edit.name}.truth").write_text(json.dumps(truth))
