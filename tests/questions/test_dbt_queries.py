"""Where an edit of a query leads. `t` has the columns a, b and c."""

import random

import pytest

from lineage_miner.core.dialects import DIALECTS
from lineage_miner.core.secret_key import Key
from lineage_miner.engine.definitions import Resolved
from lineage_miner.parse.digests import digested
from lineage_miner.parse.sql.text.lexer import tokenize
from lineage_miner.questions.impact.dbt.queries import edited

POSTGRES, KEY = DIALECTS["postgres"], Key(b"k" * 16, "a test")
QUERY = (
    "with x as (select a, b + 1 as d, rank() over (partition by a order by c desc) as r from t where c in (1, 2)) "
    "select x.a, sum(case when d > 5 then 'u' else 'v' end) as s from x left join t on t.a = x.a where r = 1 "
    "group by 1 having count(*) > 2 order by s limit 7"
)


def changed(old, new):
    def digest(sql):
        return digested(sql, POSTGRES, KEY)

    found = edited(digest(old), new, digest, {}, lambda name: Resolved(name.parts[-1], ("a", "b", "c")))
    return {change.column or "rows" for change in found.changes}


@pytest.mark.parametrize(
    ("query", "old", "new", "expected"),
    [
        ("select sum(a + b), max(c) from t", "+", "-", {"sum"}),
        ("select distinct a, b + 1 as d from t", "1", "2", {"d", "rows"}),
        ("select a from (select distinct a, b from t) x", ", b", "", {"rows"}),
        ("select a from (select a, b + 1 as d from t) x", "1", "2", set()),
        ("select a from (select a, b + 1 as d from t) x where d > 0", "+", "-", {"rows"}),
        ("select a, sum(b) as s from t group by 1", "by 1", "by a", set()),
        ("select a, b from t order by 1 limit 5", "a, b", "b, a", {"rows"}),
        ("with x (d, e) as (select 1, 2) select d, e from x", "1, 2", "2, 1", {"d", "e"}),
        ("select 1 as d, 2 as e union all select 3 as d, 4 as e", "3 as d, 4 as e", "4 as e, 3 as d", {"e"}),
        ("select x.a from t x join t y on x.b = y.c", "x.a", "y.a", {"a"}),
        ("select x.* from t x join t y on x.b = y.c", "x.*", "y.*", {"rows"}),
        ("select a is distinct from b as d, c from t", "from b", "from c", {"d"}),
        ("select (select max(b) from t where c = 1) as d, a from t", "1", "2", {"d"}),
    ],
)
def test_an_edit_leads_to_its_columns_or_to_the_rows(query, old, new, expected):
    assert changed(query, query.replace(old, new)) >= expected
    assert ("rows" in changed(query, query.replace(old, new))) == ("rows" in expected)


@pytest.mark.parametrize("seed", range(3))
def test_any_other_literal_or_operator_is_a_change_and_no_layout_is(seed):
    chance, tokens = random.Random(seed), tokenize(QUERY, POSTGRES)
    others = {"number": "99", "string": "'w'", "+": "-", ">": "<", "=": ">", "desc": "asc", "left": "full"}
    texts = [token.text.upper() if token.kind == "word" and chance.random() < 0.5 else token.text for token in tokens]
    texts = [text + chance.choice([" ", "\n", " /* 5 */ ", " -- 'x'\n"]) for text in texts]
    assert changed(QUERY, "".join(texts)) == set()
    for place, token in enumerate(tokens):
        if other := others.get(token.kind) or others.get(token.key):
            assert changed(QUERY, "".join([*texts[:place], f"{other} ", *texts[place + 1 :]])), token
