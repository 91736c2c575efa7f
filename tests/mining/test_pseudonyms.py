import json

import msgspec
import pytest
from histories import ACTING, wild_history
from passes import Store

from lineage_miner.core.dialects import DIALECTS
from lineage_miner.core.model import Link
from lineage_miner.engine.interval_builder import SavedTarget
from lineage_miner.engine.intervals import Edge, Run
from lineage_miner.mining.ingest.normalize import StagedStatement
from lineage_miner.mining.upkeep.pseudonyms import Pseudonyms
from lineage_miner.mining.upkeep.rewrite import edited_value, edits_of, fields_of
from lineage_miner.parse.ir import encode
from lineage_miner.parse.sql.analysis import analyse
from lineage_miner.store.schemas import spark_types
from lineage_miner.store.tables import ALL_TABLES, AUDIT_TABLES, CheckpointRow, DbtNodeRow, HintRow, StatementRow

IMPERSONAL = set(
    """
    asset assets source target sources via column columns source_column target_column catalog schema table names
    spelled homes aliases expression effects lake runners_up terms tags sensitivity name system
    types known dependent dependent_asset on_drop database routine server schemas location logged_as
    type began_by ended_by method methods kind how uses action status reason gap_reason outcome dialect identified_by
    tool derivation severity verdict before after command analyser
    format operation engine partitioned_by keys definition mark problem joined_by fields digests
    node materialized relation place parents checksum stable_text key_id compiled varying incremental
    file origin id statement_id run_id audit version table_versions summary state
    """.split()
)
"""Names of assets, our own words, and the user's own files and settings."""


def forgetting(*names):
    digests = [Pseudonyms("salt", frozenset()).digest(name) for name in names]
    return Pseudonyms("salt", frozenset(digests)), *(f"forgotten-{digest}" for digest in digests)


@pytest.mark.parametrize("row", [*ALL_TABLES.values(), *AUDIT_TABLES.values()])
def test_every_text_column_is_marked_as_personal_or_known_not_to_be(row):
    texts = {name for name, kind in spark_types(row).items() if "string" in kind}
    texts -= {"text", "settings"} if row is DbtNodeRow else set()  # the project's own code, and digests
    assert texts - edits_of(row, forgetting()[0].edit_of).keys() - IMPERSONAL == set()


def test_what_is_personal_in_the_store_is_so_in_new_logs():
    stored = {field.name: field.personal for field in fields_of(StatementRow) if field.personal}
    assert {field.name: field.personal for field in fields_of(StagedStatement) if field.personal} == stored


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("ann", "ANN", "{}"),
        ("ann", "soda:crawler/Ann", "soda:crawler/{}"),
        ("ann", "ANN/shape/12ab", "{}/shape/12ab"),
        ("ann", "DBeaver (ann)", "DBeaver ({})"),
        ("iam:ann", "metabase:crawler/IAM:ann", "metabase:crawler/{}"),
        ("Ann Lee", "Ann Lee <a@example.com>", "{} <a@example.com>"),
        ("ann", "ann.lee", "ann.lee"),
        ("ann", "Ann Lee", "Ann Lee"),
        ("ann", "sandbox.ann", "sandbox.ann"),
    ],
)
def test_a_name_goes_where_it_stands_for_someone(name, text, expected):
    pseudonyms, pseudonym = forgetting(name)
    assert pseudonyms.in_name(text) == expected.format(pseudonym)


def test_names_go_from_labels_and_from_a_hints_evidence():
    pseudonyms, ann, lee = forgetting("analyst", 'O"Lee, Bo')
    labels = json.dumps({"analyst": ["Bo", "ANALYST"], "by": 'o"lee, bo', "rows": 3})
    assert json.loads(pseudonyms.in_json(labels)) == {"analyst": ["Bo", ann], "by": lee, "rows": 3}
    hint = HintRow("a", "b", "", "", 1, 1, [], ["ANALYST read prod.analyst just before."], [], 0, None, None)
    assert edited_value(hint, pseudonyms.edit_of).evidence == [f"{ann} read prod.analyst just before."]


def test_a_shape_and_a_checkpoint_keep_a_column_of_that_name():
    pseudonyms, ann = forgetting("ann")
    assert pseudonyms.in_shape("grant select on t to ann", "[]") == f"grant select on t to {ann.replace('-', '_')}"
    assert pseudonyms.in_shape("select ann from t", '["ann"]') == "select ann from t"
    before, after = (SavedTarget([Edge(Link("t", "ann"), 0, Run(0, job))]) for job in ("ann", ann))
    edit = edits_of(CheckpointRow, pseudonyms.edit_of)["json"].function
    assert msgspec.json.decode(edit(msgspec.json.encode(before).decode(), "target"), type=SavedTarget) == after


@pytest.mark.parametrize("role", ["ann", '"Ann"'])
def test_a_role_keeps_its_search_path_under_its_pseudonym(role):
    def effects(text):
        return encode(analyse(text, DIALECTS["postgres"])).decode()

    (pseudonyms, ann), text = forgetting("ann"), f"alter role {role} set search_path = mart"
    edited = pseudonyms.in_shape(text, effects(text))
    assert edited == f'alter role "{ann}" set search_path = mart'
    assert pseudonyms.in_effects(effects(text)) == effects(edited)


def test_every_kind_of_checkpoint_can_be_edited():
    rows = Store("postgres").mine(wild_history(0, 60, ACTING)).tables["CheckpointRow"]
    edit = edits_of(CheckpointRow, forgetting("ann")[0].edit_of)["json"].function
    assert [edit(row.json, row.kind) for row in rows] == [row.json for row in rows]
    assert {row.kind for row in rows} >= {"dependencies", "entries", "target"}
