"""Root causes, the spread of labels, verdicts and housekeeping, for a terminal."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from lineage_miner.graph.times import minute
from lineage_miner.phrases import counted, listed
from lineage_miner.reports.answers.gaps import MOST_GAPS, gap_in_words
from lineage_miner.reports.answers.impact import difference
from lineage_miner.reports.rows import Line, Row, dotted

_STATUSES = {
    "possible": ("  (possibly: the logs do not tell its columns)", "magenta"),
    "left_over": ("  (left over: no longer flows, and not rebuilt since)", "yellow"),
    "stopped": ("  (stops here)", "green"),
}
_VERDICTS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}
_HEADINGS = {
    "unused_table": "Unused tables",
    "dead_branch": "Dead branches: these feed only what is unused",
    "unused_column": "Unused columns",
    "duplicate": "Duplicate pipelines",
}
_MOST_VIOLATIONS = 20


def _path(path: list[str]) -> str:
    return " → ".join(path)


def causes(rows: list[Row]) -> Iterator[Line]:
    for rank, row in enumerate(rows, 1):
        job = f"  by {row['job']}" if row["job"] not in (None, row["asset"]) else ""
        where = dotted(row["asset"], row["column"])
        yield [
            (f"{rank:>2}. ", "dim"),
            (where, "bold"),
            (f": {row['change']}", ""),
            (f"  (score {row['score']:.2f})", "dim"),
        ]
        yield [(f"    {minute(row['at'])}{job}", "cyan")]
        yield from difference(row, "    ")
        if row["depth"]:
            arrival = f", arriving on {minute(row['arrived_at'])}" if row["arrived_at"] not in (None, row["at"]) else ""
            yield [(f"    {_path(row['path'])}{arrival}", "dim")]
        yield from ([(f"    ({note})", "dim")] for note in row["notes"])


def places(rows: list[Row]) -> Iterator[Line]:
    """A tree for each labelled column, with its readers as leaves."""
    for number, ((label, origin), group) in enumerate(groupby(rows, itemgetter("label", "origin"))):
        yield from [[]] * bool(number)
        yield [(origin, "bold"), (f"  {label}", "red")]
        shown = [origin]
        for row in sorted((row for row in group if row["depth"]), key=itemgetter("path")):
            path = row["path"]
            same = next(
                (i for i, pair in enumerate(zip(path, shown, strict=False)) if pair[0] != pair[1]),
                min(len(path), len(shown)),
            )
            for depth in range(same, len(path) - 1):
                yield [("  " * depth + f"→ {path[depth]}  (no longer holds it)", "dim")]
            owner = f", {row['owner']}" if row["owner"] else ""
            last = f", last on {row['last_read'].date()}" if row["consumer"] else ""
            yield [
                ("  " * row["depth"] + ("read by " if row["consumer"] else "→ "), "dim"),
                (path[-1], "cyan" if row["consumer"] else ""),
                (f"  {row['type']}{owner}{last}{', hashed or masked' * row['masked']}", "dim"),
                _STATUSES.get(row["status"], ("", "")),
            ]
            shown = path


def verdicts(rows: list[Row]) -> Iterator[Line]:
    for row in rows:
        yield [(f"{row['verdict']:<14}", _VERDICTS[row["verdict"]]), (row["rule"], "bold")]
        findings, indent = [*row["violations"], *row["doubts"]], " " * 14
        for problem, each in groupby(findings[:_MOST_VIOLATIONS], itemgetter("problem")):
            yield [(f"{indent}{problem}", "")]
            yield from ([(f"{indent}  {_path(f['path'])}", "dim")] for f in each if len(f["path"]) > 2)
        if len(findings) > _MOST_VIOLATIONS:
            yield [(f"{indent}and {len(findings) - _MOST_VIOLATIONS:,} more, which --format json lists", "dim")]
        yield from ([(f"{indent}gap: {gap_in_words(gap)}", "yellow")] for gap in row["gaps"][:MOST_GAPS])


def claims(rows: list[Row]) -> Iterator[Line]:
    for number, (kind, group) in enumerate(groupby(rows, itemgetter("kind"))):
        yield from [[]] * bool(number)
        yield [(_HEADINGS[kind], "bold underline")]
        for asset, each in groupby(group, itemgetter("asset")):
            row, *others = each
            columns = f": {listed([claim['column'] for claim in (row, *others)], 30)}" if row["column"] else ""
            twins = "".join(f" = {twin}" for twin in row["others"]) if kind == "duplicate" else ""
            yield [(f"  {asset}{twins}", "bold"), (columns, ""), (f"  {row['owner']}" if row["owner"] else "", "cyan")]
            doubt = (
                "" if row["sure"] else "; NOT SURE" + f": named by {counted(row['gaps'], 'gap')}" * bool(row["gaps"])
            )
            backing = f"{counted(row['complete_days'], 'day')} of complete logs"
            yield [(f"    {'; '.join([backing, *_evidence(row)])}", "dim"), (doubt, "yellow")]


def _evidence(row: Row) -> Iterator[str]:
    if row["kind"] == "duplicate":
        yield row["detail"]
    elif not row["column"]:
        yield from [f"feeds {_path(row['others'])}"] * bool(row["others"])
        yield from (
            f"last {verb} on {row[key].date()}"
            for verb, key in (("written", "last_write"), ("read", "last_read"))
            if row[key]
        )
