"""Real servers judge `impact`: each table, view and column of a generated database is really dropped.

A drop is breaking if the server refuses it, if a statement of the workload then fails, or if a query's rows differ.

A drop is also breaking if it breaks only what the workload never uses: a routine that is never called, a trigger that
never fires, or in MariaDB a view that is never read. The next use would fail, so nobody should be told that it is
harmless. Such a break is called latent, and the figures are also printed with latent breaks counted as harmless.

Routines that put their SQL together when they run are judged apart. Only a guess could decide most drops in such a
database, so all that is asked there is that no breaking drop is called harmless.

All databases of all settings are mined into one store. The shares are therefore reached only if the doubts about one
database do not count against another. Run with `-s` or `-rP` to see the figures.
"""

import pytest
import servers
from generated_mariadb import mariadb_case
from generated_postgres import postgres_case
from trials import MariaDatabase, PostgresDatabase
from verdicts import Inputs, figures, share_right, snapshot_of, verdicts

DYNAMIC = "PostgreSQL with dynamic SQL"
LEAST_RIGHT = {"collect": 0.95, "empty": 0.90, "dump": 0.40}
"""A dump shows most of what breaks. It seldom decides a harmless drop here: pg_dump leaves out a role's search path,
and MariaDB's dump of a database with no trigger does not show that there is none."""


def judged(mine, folder, samples):
    """The verdicts on each sample. A sample is an engine, its cases, and the step at which drops are taken."""
    inputs, truths = Inputs(folder), {}
    for engine, start in (PostgresDatabase, servers.postgres), (MariaDatabase, servers.mariadb):
        own = [(case, step) for kind, cases, step in samples.values() if kind is engine for case in cases]
        with start() as server:
            inputs.add(engine, server, [case for case, _ in own])
            truths |= {id(case): engine(server, case, f"{case.name}_truth").build().truths(step) for case, step in own}
    mine(folder / "store", *inputs.sources, catalogs=inputs.catalogs)
    snapshot = snapshot_of(folder / "store")
    return {
        name: [
            verdict
            for setting, database in inputs.databases
            if any(database.case is case for case in cases)
            for verdict in verdicts(snapshot, setting, database, truths[id(database.case)])
        ]
        for name, (_, cases, _) in samples.items()
    }


def faults(name, found):
    """What keeps a sample's verdicts from passing."""
    yield from (f"{name}, {verdict}" for verdict in found if verdict.grade() == "wrongly harmless")
    for setting, least in ({} if name == DYNAMIC else LEAST_RIGHT).items():
        own = [verdict for verdict in found if verdict.setting == setting]
        if share_right(own) < least:
            yield f"{name}, {setting}: {share_right(own):.1%} are decided and right, and {least:.0%} must be"
            yield from (str(verdict) for verdict in own if verdict.grade() != "right")


def check(results):
    for name, found in results.items():
        print(f"\n{name}\n\n{figures(found)}")
        harmless = sum(verdict.truth.outcome == "harmless" for verdict in found) / len(found)
        assert 0.3 < harmless < 0.7, "one answer to everything must not pass"
    if wrong := [fault for name, found in results.items() for fault in faults(name, found)]:
        pytest.fail("\n".join(wrong), pytrace=False)


@pytest.mark.real
def test_a_sample_of_drops(mine, tmp_path):
    samples = {
        "PostgreSQL": (PostgresDatabase, [postgres_case(0)], 5),
        "MariaDB": (MariaDatabase, [mariadb_case(0)], 4),
    }
    check(judged(mine, tmp_path, samples))


@pytest.mark.thorough
def test_every_drop(mine, tmp_path):
    samples = {
        "PostgreSQL": (PostgresDatabase, [postgres_case(seed) for seed in range(20, 25)], 1),
        DYNAMIC: (PostgresDatabase, [postgres_case(25, dynamic=True)], 1),
        "MariaDB": (MariaDatabase, [mariadb_case(seed) for seed in range(20, 23)], 1),
    }
    check(judged(mine, tmp_path, samples))
