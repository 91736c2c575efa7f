"""Real logs judge `root-cause`: each pipeline has one seeded fault among four harmless changes.

The engine itself shows that the fault changed the result, and that the changes before it did not.
Run with `-s` or `-rP` to see the figures.
"""

import json
import subprocess
import sys

import incidents
import pytest
import servers

from lineage_miner import Lineage

LEAST_SHARE = 0.9


@pytest.mark.parametrize(
    "seeds",
    [
        pytest.param({"postgres": range(1, 15), "spark": range(2, 4)}, marks=pytest.mark.real, id="sample"),
        pytest.param({"postgres": range(1001, 1036), "spark": range(1001, 1008)}, marks=pytest.mark.thorough, id="all"),
    ],
)
def test_the_fault_is_ranked_first(seeds, mine, tmp_path):
    with servers.postgres(log_timezone="UTC") as server:
        results = {"postgres": incidents.on_postgres(server, seeds["postgres"], tmp_path / "postgres.log")}
    subprocess.run([sys.executable, incidents.__file__, tmp_path, *map(str, seeds["spark"])], check=True)
    results["spark"] = {int(seed): each for seed, each in json.loads((tmp_path / "results.json").read_text()).items()}
    for revenues in results.values():
        before, after = revenues.pop(incidents.CONTROL)
        assert [seed for seed, own in revenues.items() if own[0] != before or own[1] == after] == []

    mine(tmp_path / "store", tmp_path / "postgres.log", tmp_path / "logs")
    lineage = Lineage.open(tmp_path / "store")
    missed = {engine: incidents.misses(lineage, engine, own, tmp_path) for engine, own in seeds.items()}
    for engine, own in seeds.items():
        print(f"{engine}: {len(own) - len(missed[engine])} of {len(own)} ranked first. Missed: {missed[engine]}")
    assert sum(map(len, missed.values())) <= (1 - LEAST_SHARE) * sum(map(len, seeds.values()))
