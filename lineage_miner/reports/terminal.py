"""The answers that are no plain table, and a run's summary, for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from lineage_miner.core.model import CATALOG
from lineage_miner.core.wording import clean, counted, listed, printable
from lineage_miner.graph.times import minute
from lineage_miner.mining.summary import Summary
from lineage_miner.parse.sql.comparison import excerpts
from lineage_miner.reports.rows import Line, Row, dotted, ran_by, written_by

if TYPE_CHECKING:
    from lineage_miner.questions.check import RuleResult
    from lineage_miner.questions.columns import SchemaColumn
    from lineage_miner.questions.edges import Hint
    from lineage_miner.questions.housekeeping import ClaimRow
    from lineage_miner.questions.root_cause import Cause
    from lineage_miner.questions.sensitive import Place
    from lineage_miner.questions.why import Evidence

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
MOST_GAPS = 5
_SHORT, _LONGEST = 80, 600


def gap_in_words(gap: Row) -> str:
    if not gap["statements"]:  # it is of a file of code or declarations
        return f"{gap['reason']}: {clean(gap['detail'], 300)}"
    about = f"names {listed(gap['names'], 3)}" if gap["names"] else "could concern any table"
    times = f", {counted(gap['statements'], 'statement')}"
    last = f", last on {gap['last_day']}" if gap["last_day"] else ""
    return f"{gap['reason']} ({clean(gap['detail'], 80) or 'no detail'}) {about}{times}{last}"


def gap_notes(gaps: Sequence[Row]) -> Iterator[str]:
    if gaps:
        yield f"{counted(len(gaps), 'gap')} could change this answer:"
    yield from (f"  {gap_in_words(gap)}" for gap in gaps[:MOST_GAPS])
    if len(gaps) > MOST_GAPS:
        yield "  `lineage-miner gaps` lists them all."


def difference(before: str | None, after: str | None, indent: str) -> Iterator[Line]:
    for sign, text, style in (("-", before, "red"), ("+", after, "green")):
        if text:
            yield [(f"{indent}{sign} {text}", style)]


def _path(path: list[str]) -> str:
    return " → ".join(path)


def causes(rows: list[Cause]) -> Iterator[Line]:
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
        yield from difference(row["before"], row["after"], "    ")
        if row["depth"]:
            arrival = f", arriving on {minute(at)}" if (at := row["arrived_at"]) and at != row["at"] else ""
            yield [(f"    {_path(row['path'])}{arrival}", "dim")]
        yield from ([(f"    ({note})", "dim")] for note in row["notes"])


def places(rows: list[Place]) -> Iterator[Line]:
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
            last = f", last on {row['last_read'].date()}" if row["consumer"] and row["last_read"] else ""
            yield [
                ("  " * row["depth"] + ("read by " if row["consumer"] else "→ "), "dim"),
                (path[-1], "cyan" if row["consumer"] else ""),
                (f"  {row['type']}{owner}{last}{', hashed or masked' * row['masked']}", "dim"),
                _STATUSES.get(row["status"], ("", "")),
            ]
            shown = path


def verdicts(rows: list[RuleResult]) -> Iterator[Line]:
    for row in rows:
        yield [(f"{row['verdict']:<14}", _VERDICTS[row["verdict"]]), (row["rule"], "bold")]
        findings, indent = [*row["violations"], *row["doubts"]], " " * 14
        for problem, each in groupby(findings[:_MOST_VIOLATIONS], itemgetter("problem")):
            yield [(f"{indent}{problem}", "")]
            yield from ([(f"{indent}  {_path(f['path'])}", "dim")] for f in each if len(f["path"]) > 2)
        if len(findings) > _MOST_VIOLATIONS:
            yield [(f"{indent}and {len(findings) - _MOST_VIOLATIONS:,} more, which --format json lists", "dim")]
        yield from ([(f"{indent}{quote}", "dim")] for quote in row["assumed"])
        yield from ([(f"{indent}gap: {gap_in_words(gap)}", "yellow")] for gap in row["gaps"][:MOST_GAPS])


def claims(rows: list[ClaimRow]) -> Iterator[Line]:
    for number, (kind, group) in enumerate(groupby(rows, itemgetter("kind"))):
        yield from [[]] * bool(number)
        yield [(_HEADINGS[kind], "bold underline")]
        for asset, each in groupby(group, itemgetter("asset")):
            row, *others = each
            columns = f": {listed([claim['column'] or '' for claim in (row, *others)], 30)}" if row["column"] else ""
            twins = "".join(f" = {twin}" for twin in row["others"]) if kind == "duplicate" else ""
            yield [(f"  {asset}{twins}", "bold"), (columns, ""), (f"  {row['owner']}" if row["owner"] else "", "cyan")]
            doubt = "" if row["sure"] else "; NOT SURE" + f": {listed(row['doubts'], 2)}" * bool(row["doubts"])
            backing = f"{counted(row['complete_days'], 'day')} of complete logs"
            yield [(f"    {'; '.join([backing, *_evidence(row)])}", "dim"), (doubt, "yellow")]


def _evidence(row: ClaimRow) -> Iterator[str]:
    if row["kind"] == "duplicate":
        yield row["detail"]
    elif not row["column"]:
        yield from [f"feeds {_path(row['others'])}"] * bool(row["others"])
        yield from (
            f"last {verb} on {at.date()}"
            for verb, at in (("written", row["last_write"]), ("read", row["last_read"]))
            if at
        )


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}… (--format json has it all)"


def _heading(text: str) -> Text:
    return Text(printable(text), style="bold")


def _before_and_after(row: Row) -> Iterator[Text]:
    before, after = row["before"], row["after"]
    if row["kind"] == "source" and not row["column"]:  # the words name the sources
        return
    if before and after and max(len(before), len(after)) > _SHORT:
        before, after = excerpts(before, after)
    for sign, text, colour in (("-", before, "red"), ("+", after, "green")):
        if text:
            yield Text(f"{sign} {printable(_cut(text))}", style=colour, overflow="fold")


def as_changes(rows: list[Row]) -> RenderableType:
    """A change log under its times, or a diff under its assets."""

    def heading(row: Row) -> str:
        if "at" not in row:
            return str(row["asset"])
        who = ran_by(row) or row["job"]
        return "  ".join(filter(None, (minute(row["at"]), who, written_by(row)))) if row["at"] else "Before the logs"

    parts: list[RenderableType] = []
    for title, changes in groupby(rows, heading):
        table, notes = Table.grid(padding=(0, 2)), dict[str, None]()
        for width in (len("schedule"), len("breaking"), None):
            table.add_column(width=width, overflow="fold")
        for row in changes:
            words = Text(printable(f"{row['column']}: {row['change']}" if row["column"] else row["change"]))
            mark = Text("breaking" if row["breaking"] else "safe", style="bold red" if row["breaking"] else "dim")
            table.add_row(row["kind"], mark, Group(words, *_before_and_after(row)))
            notes |= {f"{key.capitalize()}: {row[key]}": None for key in ("reason", "migration") if row.get(key)}
        for note in notes:
            table.add_row("", "", Text(printable(note), style="italic"))
        parts += [_heading(title), Padding.indent(table, 2)]
    return Group(*parts)


def about_a_schema(row: SchemaColumn) -> str:
    since = f" from {minute(row['valid_from'])}" if row["valid_from"] else ""
    until = f" until {minute(row['valid_to'])}" if row["valid_to"] else ""
    return f"The columns of the {row['type']} {row['asset']}{since}{until}."


def as_evidence(rows: list[Evidence]) -> RenderableType:
    parts: list[RenderableType] = []
    statement = None
    for row in rows:
        table = Table.grid(padding=(0, 2))
        table.add_column(style="dim", no_wrap=True)
        table.add_column(overflow="fold")
        for label, text in _facts(row, statement):
            table.add_row(label, Text(printable(text)))
        ends = dotted(row["source"], row["source_column"]), dotted(row["target"], row["target_column"])
        parts += [_heading(" -> ".join(ends)), Padding(table, (0, 0, row is not rows[-1], 2), expand=False)]
        statement = row["statement"]
    return Group(*parts)


def _facts(row: Evidence, statement_above: str | None) -> Iterator[tuple[str, str]]:
    yield "from", minute(row["valid_from"])
    if row["valid_to"]:
        yield "until", minute(row["valid_to"]) + (f" ({row['ended_by'].replace('_', ' ')})" if row["ended_by"] else "")
    if row["dormant"] and row["dormant_from"]:
        yield "dormant", f"since {minute(row['dormant_from'])}"
    if row["how"]:
        yield "how", ": ".join(filter(None, (row["how"] + ", masked" * row["masked"], row["expression"])))
    if row["method"] == CATALOG:
        yield "known", f"from the definition of {row['target']}, which needs no run"
        return
    by_application = {run["application"] for run in row["recent_runs"]} - {None}
    if not by_application or row["job"] != row["target"]:  # a job with no name of its own has its target's
        yield "job", row["job"] or ""
    if row["runs"] is not None:
        yield "runs", f"{row['runs']:,}" + (", the latest:" if 0 < len(row["recent_runs"]) < row["runs"] else "")
    for run in row["recent_runs"]:
        told = ran_by(run) or run["account"], run["statement_id"], written_by(run)
        yield "", "  ".join(filter(None, (minute(run["at"]), *told)))
    if row["statement"]:
        yield "statement", "as above" if row["statement"] == statement_above else _cut(row["statement"])


def flattened(hint: Hint) -> Row:
    """A hint whose lists are replaced by text."""
    pairs = ((link["source_column"], link["target_column"]) for link in hint["columns"])
    return {
        **hint,
        "columns": ", ".join(source if source == target else f"{source} -> {target}" for source, target in pairs),
        "evidence": " ".join(hint["evidence"]),
        "runners_up": ", ".join(f"{other['source']} ({other['confidence']:.0%})" for other in hint["runners_up"]),
    }


def as_paragraph(hint: Hint) -> str:
    flat = flattened(hint)
    odds = f"{hint['confidence']:.0%} a direct parent, {hint['upstream_confidence']:.0%} upstream"
    lines = [
        f"{hint['source']} -> {hint['target']}: {odds if hint['status'] == 'proposed' else hint['status']}",
        *(f"{label}: {flat[key]}" for label, key in (("Made by", "derivation"), ("Columns", "columns")) if flat[key]),
        *hint["evidence"],
        *([f"Runners-up: {flat['runners_up']}"] if hint["runners_up"] else []),
    ]
    return "\n  ".join(map(printable, lines))


def summary_text(summary: Summary, store: str) -> str:
    width = len(f"{summary.records:,}") + 2

    def section(title: str, counts: dict[str, int]) -> list[str]:
        details = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in counts.items())
        return [f"{sum(counts.values()):>{width},} {title}" + (f": {details}" if details else "")]

    lines = [f"Published version {summary.version} of {store}. {summary.note}"]
    if summary.files_already_mined:
        lines.append(f"Passed over {counted(summary.files_already_mined, 'file')} already mined.")
    if summary.records or summary.files:
        origin = f" from {counted(summary.files, 'file')}" if summary.files else ""
        lines += [
            f"Read {counted(summary.records, 'record')}{origin}; analysed {counted(summary.new_shapes, 'new shape')}.",
            f"{summary.used:>{width},} used",
            *section("set aside", summary.set_aside),
            *section("with gaps", summary.gaps),
        ]
    return "\n".join(lines)
