"""DuckDB judges the fields of reads and edges, on seeded queries over nested columns.

Each field is dropped, and then given other values. Whatever then fails or differs must have been foreseen.
"""

import random

import duckdb
import pytest
import sqlglot

from lineage_miner.core.fields import FieldMap, overlap, path_of, then
from lineage_miner.explanation import replayed

# A type is None for a number, a dict for a struct, and a list of one type for an array.
TABLE = {
    "id": None,
    "n": None,
    "s": {"a": None, "b": None, "g": {"x": None, "y": None}},
    "items": [{"k": None, "p": {"u": None, "v": None}}],
}


def leaves(kind, path=""):
    if isinstance(kind, dict):
        return [leaf for name, inner in kind.items() for leaf in leaves(inner, path_of(path, name))]
    return leaves(kind[0], path) if kind else [path]


def literal(kind, path, row, dropped, changed):
    if isinstance(kind, dict):
        kept = {name: path_of(path, name) for name in kind if path_of(path, name) != dropped}
        return "{" + ", ".join(f"{n}: {literal(kind[n], p, row, dropped, changed)}" for n, p in kept.items()) + "}"
    if kind:
        return f"[{', '.join(literal(kind[0], path, row + step, dropped, changed) for step in (0, 10))}]"
    return str(random.Random(f"{path} {row} {path == changed}").randrange(1000))


def result(database, sql, dropped=None, changed=None):
    """The values of each leaf of the query's rows, or None if it fails."""
    rows = ", ".join(f"({literal(TABLE, '', row, dropped, changed)})" for row in range(4))
    found = {}

    def add(value, path):
        if isinstance(value, dict):
            for name, inner in value.items():
                add(inner, path_of(path, name))
        elif isinstance(value, list):
            for inner in value:
                add(inner, path)
        else:
            found.setdefault(path, []).append(repr(value))

    database.execute(f"create or replace table t as select r.* from (values {rows}) v (r)")
    try:
        add(database.sql(sql).to_arrow_table().to_pylist(), "")
    except duckdb.Error:
        return None
    return {path: sorted(values) for path, values in found.items()}


def value(chance, columns, depth=0):
    """An expression of some columns, and its type."""
    text, kind = chance.choice([(f"q.{name}", kind) for name, kind in columns.items()])
    while kind and chance.random() < 0.6:
        name = chance.choice(list(kind)) if isinstance(kind, dict) else None
        text, kind = (f"{text}.{name}", kind[name]) if name else (f"{text}[0]", kind[0])
    form = chance.randrange(8) if depth < 2 else None
    if form == 0:
        other, its = value(chance, columns, depth + 1)
        return f"struct({text} as f, {other} as h)", {"f": kind, "h": its}
    if form == 1:
        return f"case when {number(chance, columns)} > 300 then {text} end", kind
    if form == 2:
        return (f"array({text})", [kind]) if isinstance(kind, dict) else (f"cast({text} as string) || 'x'", False)
    return text, kind


def number(chance, columns):
    text, kind = value(chance, columns, 2)
    return text if kind is None else f"ascii(md5(cast({text} as string))) % 5 * 150"


def query(seed):
    chance, columns, steps, source = random.Random(seed), TABLE, [], "t"
    for step in range(chance.randint(1, 4)):
        items = {f"c{step}{n}": value(chance, columns) for n in range(chance.randint(1, 3))}
        arrays = [name for name, kind in columns.items() if isinstance(kind, list)]
        if arrays and chance.random() < 0.4:
            items[f"e{step}"] = f"explode(q.{arrays[0]})", columns[arrays[0]][0]
        kept = columns if chance.random() < 0.5 else {}
        listed = ["*"] * bool(kept) + [f"{text} as {name}" for name, (text, _) in items.items()]
        sql = f"select {'distinct ' * (chance.random() < 0.1)}{', '.join(listed)} from {source} q"
        sql += f" where {number(chance, columns)} > 200" * (chance.random() < 0.3)
        columns, source = kept | {name: kind for name, (_, kind) in items.items()}, f"w{step}"
        steps.append(f"{source} as ({sql})")
    outputs = ", ".join(f"{value(chance, columns)[0]} as o{n}" for n in range(2))
    return f"with {', '.join(steps)} select {outputs} from {source} q"


def judge(database, seed):
    """For each field: whether its drop breaks the query, and whether that was foreseen. A missed edge fails at once."""
    sql = query(seed)
    [said] = replayed(f"create table o as {sql}", "spark", None, "s", {"s.t": list(TABLE)})
    needed = [path_of(read.column, read.field) for read in said.reads if read.column and read.field is not None]
    maps = [
        FieldMap(path_of(link.source_column, each.source), path_of(link.target_column, each.target), each.is_intact)
        for link in said.changes[0][1].links
        for each in link.maps
        if link.source_column
    ]
    [run] = sqlglot.transpile(sql, "spark", "duckdb")
    before = result(database, run)
    assert before is not None, run
    for leaf in leaves(TABLE):
        reached = [then(FieldMap("", leaf), each).target for each in maps if overlap(leaf, each.source)]
        after = result(database, run, changed=leaf)
        differing = [path for path in {*before, *after} if before.get(path) != after.get(path)]
        assert all(any(overlap(path, each) for each in reached) for path in differing), (leaf, differing, sql)
        yield result(database, run, dropped=leaf) != before, any(overlap(leaf, path) for path in needed), leaf, sql


@pytest.mark.parametrize(
    "seeds",
    [pytest.param(range(40), marks=pytest.mark.real), pytest.param(range(1000, 1500), marks=pytest.mark.thorough)],
)
def test_what_the_drop_or_change_of_a_field_does_is_foreseen(seeds):
    with duckdb.connect(config={"threads": 1}) as database:
        verdicts = [verdict for seed in seeds for verdict in judge(database, seed)]
    assert [where for breaks, said, *where in verdicts if breaks and not said] == []
    breaking, alarms = sum(v[0] for v in verdicts), sum(said and not breaks for breaks, said, *_ in verdicts)
    print(f"{len(verdicts)} drops, {breaking} breaking, {alarms} false alarms")
    assert 0.2 < breaking / len(verdicts) < 0.8
    # DISTINCT, and a struct that is named and left unused, count whole though these few rows do not show it.
    assert alarms / len(verdicts) < 0.2
