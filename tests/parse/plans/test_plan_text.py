"""Plans as people read them."""

import re

import pytest
from plan_logs import ORDERS, insert, shape
from recorded_cases import CASES, applications

from lineage_miner.explanation import explain_spark
from lineage_miner.parse.plans.comparison import comparable
from lineage_miner.parse.plans.text import as_sql

COUNTED = "Aggregate [status#3], [status#3, count(1) AS n#9L]"


def texts(case):
    return [
        plan["text"].replace("spark_catalog.default.", "") for plan in explain_spark([applications(case)]).statements
    ]


def test_a_plan_reads_like_its_query():
    assert {text.partition("` ")[2] for text in texts("c_default")} >= {
        "SELECT a.x, b.y, c.z FROM a LEFT JOIN b ON a.id = b.id JOIN c ON a.k = c.k",
        "SELECT a.x FROM a SEMI JOIN b ON a.id = b.id",
        "SELECT k, sum(x) AS t FROM a GROUP BY k",
        "SELECT x FROM a ORDER BY x ASC LIMIT ?",
    }
    assert set(texts("c_writes")) >= {
        "INSERT INTO w_replace_where REPLACING SOME ROWS SELECT id, k, x FROM a",
        "INSERT OVERWRITE w_sql_overwrite SELECT id, k, x FROM a",
        "MERGE INTO w_sql_merge_all USING a ON w_sql_merge_all.id = a.id WHEN MATCHED THEN UPDATE "
        "WHEN NOT MATCHED THEN INSERT SET id = a.id, k = a.k, x = a.x",
    }


def test_explain_names_who_ran_a_plan():
    *_, read = explain_spark([applications("s_view")]).statements
    assert (read["application"], read["account"]) == ("s_view", "root")
    assert re.fullmatch(r"collect at s_view.py:\d+", read["call_site"])


@pytest.mark.thorough
def test_no_recorded_plan_shows_the_numbers_of_its_shape():
    shown = [text for file in sorted(CASES.iterdir()) for text in texts(file.stem)]
    assert len(shown) > 300
    assert [text for text in shown if re.search(r"(?<![\w`(])[@#]\d|LEAK", text)] == []


def test_a_condition_on_a_count_is_a_change():
    plain, filtered = shape(insert(), COUNTED, ORDERS), shape(insert(), "Filter (n#9L > 1)", COUNTED, ORDERS)
    assert as_sql(filtered) == f"{as_sql(plain)} HAVING ?"
    assert len(set(comparable(plain, filtered)[:2])) == 2


def test_a_change_at_the_end_of_a_long_expression_is_seen():
    long = " + ".join(["amount#2"] * 300)
    one, other = (shape(insert(), f"Project [({long} {sign} id#1L) AS x#9]", ORDERS) for sign in "+-")
    assert len(as_sql(one)) < 1200
    assert len(set(comparable(one, other)[:2])) == 2
