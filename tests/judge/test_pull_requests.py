"""Real dbt and PostgreSQL judge `impact` on pull requests: each edit is built on a copy, and the readers are run.

An edit is breaking if the build fails or a reader gets anything else. If LINEAGE_MINER_DBT_TRIALS names a folder, the
manifests and what broke are kept there, and an edit that is there is not built again. LINEAGE_MINER_SEEDS, such as
`100-120`, draws other edits by chance.
"""

import json
import os
from pathlib import Path

import pytest
from dbt_edits import edits
from dbt_trials import record

from lineage_miner.api import open_rows

SEEDS = range(*map(int, os.environ.get("LINEAGE_MINER_SEEDS", "0-14").split("-")))
SAMPLE = ("nothing", "a read column renamed", "a variable in a filter", "an incremental branch", "a new column")


def misjudged(folder, store, chosen, base=None):
    """Each edit whose verdict is wrong or inconclusive, with that verdict and whether it is breaking."""
    lineage, found = open_rows(store), {}
    for edit in chosen:
        truth = json.loads((folder / f"{edit.name}.truth").read_text())
        answer = lineage.impact(folder / f"{edit.name}.json", base=base)
        is_breaking, verdict = any(truth.values()), answer.attrs["verdict"]
        if verdict != ("affects" if is_breaking else "harmless"):
            found[edit.name] = verdict, is_breaking
        told = " ".join(str(row["consumer"]) for row in answer)
        # `dbt build` skips what is below a failed test, and `dbt run` does not.
        is_skipped = any(fault.startswith("test.") for fault in truth["faults"])
        assert verdict != "affects" or is_skipped or all(reader in told for reader in truth["readers"]), edit.name
    return found


@pytest.fixture
def judge(mine, tmp_path):
    def run(chosen):
        folder = Path(os.environ.get("LINEAGE_MINER_DBT_TRIALS") or tmp_path / "trials")
        record(folder, chosen)
        mine(tmp_path / "store", folder / "production")
        production = folder / "production/manifest.json"
        assert open_rows(tmp_path / "store").impact(production).attrs["verdict"] == "harmless"
        return [misjudged(folder, tmp_path / "store", chosen, base) for base in (None, production)]

    return run


@pytest.mark.real
def test_a_sample_of_pull_requests(judge):
    assert judge([edit for edit in edits([0]) if edit.name in SAMPLE or edit.name.startswith("seed")]) == [{}, {}]


@pytest.mark.thorough
def test_no_breaking_edit_passes_and_nearly_all_verdicts_are_right(judge):
    chosen = edits(SEEDS)
    for wrong in judge(chosen):
        print(f"{len(chosen) - len(wrong)} of {len(chosen)} are decided and right. The others: {wrong}")
        assert ("harmless", True) not in wrong.values()
        for edit in (edit for edit in chosen if not edit.steps and edit.name in wrong):
            # A manifest has no variables, so a model that uses one is in doubt unless it is compiled.
            assert edit.made_by != "compile" and wrong[edit.name][0] == "inconclusive"
        assert len(wrong) <= 0.05 * len(chosen)
