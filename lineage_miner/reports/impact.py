"""An impact, for a terminal and for a pull request."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sized
from itertools import groupby, pairwise
from operator import itemgetter

from lineage_miner.core.wording import clean, counted, listed
from lineage_miner.questions.impact.reach import EFFECTS, SAME, Affected, Impact
from lineage_miner.reports import markup
from lineage_miner.reports.diagrams import as_mermaid
from lineage_miner.reports.markup import code, prose
from lineage_miner.reports.rows import Line, Row, dotted
from lineage_miner.reports.svg import Arrow, Box
from lineage_miner.reports.terminal import MOST_GAPS, difference, gap_in_words

NO_OWNER = "No owner known"
_STYLES = {
    "refused": "bold red",
    "breaks": "red",
    "values": "yellow",
    "rows": "yellow",
    "possible": "magenta",
    "stale": "dim",
}
_MOST_CHANGES, _MOST_OWNERS, _MOST_OF_AN_OWNER, _LONGEST_PATH = 30, 12, 12, 5
"""A forge refuses a comment of more than 65,536 characters."""
_MOST_BLOCKING, _MOST_LEADING, _MOST_BOXES, _LONGEST_DOUBT, _LONGEST_SELECTOR = 3, 8, 30, 800, 4000
_TOO_LONG = "The selector is too long for this page. `--format json` has it as `select`."


def headline(impact: Impact) -> str:
    rows = impact.affected
    if not rows:
        if impact.doubts:
            return "Not known: nothing is seen to be affected, but that is not sure."
        return "Nothing is affected."
    affected: dict[str, Sized] = {
        "asset": {row["asset"] for row in rows if not row["consumer"] and row["object"] in (None, row["asset"])},
        "consumer": {row["consumer"] for row in rows} - {None},
        "other object": {_described(row) for row in rows if row["object"] not in (None, row["asset"])},
    }
    *others, last = (counted(len(each), noun) for noun, each in affected.items() if each)
    reached, owners = " and ".join(filter(None, (", ".join(others), last))), {row["owner"] for row in rows} - {None}
    refusal = ""
    if blocking := [_described(row) for row in rows if row["effect"] == "refused"]:
        what = "to drop it" if impact.changes is None else "it"
        refusal = f"The database would refuse {what}, because of {listed(blocking, _MOST_BLOCKING)}. "
    return f"{refusal}It affects {reached}" + (f", with {counted(len(owners), 'owner')} to tell." if owners else ".")


def _described(row: Affected) -> str:
    kind, table = _kind_and_table(row)
    return f"the {kind} {row['object']}{table}"


def _kind_and_table(row: Affected) -> tuple[str, str]:
    kind = "object" if row["type"] == "other" else (row["type"] or "").replace("_", " ")
    return kind, "" if row["object"] == row["asset"] or kind in ("routine", "object") else f" of {row['asset']}"


def as_lines(impact: Impact) -> Iterator[Line]:
    for change in impact.changes or ():
        verdict = ("safe      ", "green")
        if change["breaking"]:
            verdict = ("unused    ", "green") if impact.verdict == "harmless" else ("breaking  ", "red")
        yield [verdict, (dotted(change["asset"], change["column"]), "bold"), (f": {change['change']}", "")]
        yield from difference(change["before"], change["after"], " " * 10)
    yield from [[]] * bool(impact.changes)
    yield [(headline(impact), "bold")]
    yield from ([(f"  {doubt}", "yellow")] for doubt in impact.doubts)
    yield from ([(f"  {quote}", "dim")] for quote in impact.assumed)
    for owner, rows in groupby(impact.affected, itemgetter("owner")):
        yield []
        yield [(owner or NO_OWNER, "bold underline")]
        for row in rows:
            effect = row["effect"]
            yield [(f"  {effect:<9}", _STYLES[effect]), (_name(row), ""), (f"  {_about(row)}", "dim")]
            yield [(" " * 11 + " → ".join([*row["path"][:-1], _name(row)]), "dim")]
    ending = [f"To rebuild: {_command(impact.select)}"] if impact.select else []
    ending += [*_of_a_full_refresh(impact), *_held_against(impact)]
    yield from [[]] * bool(ending) + [[(line, "")] for line in ending]


def _name(row: Affected) -> str:
    return row["consumer"] or row["object"] or dotted(row["asset"], row["column"])


def _about(row: Affected) -> str:
    if row["consumer"]:
        written = "the table that it is named after" if row["consumer"] == row["asset"] else row["asset"]
        does = f"last read on {row['last_read'].date()}" if row["last_read"] else f"writes {written}"
        return f"{row['type']}, {does}"
    if row["object"] not in (None, row["asset"]):
        return "".join(_kind_and_table(row))
    job = f", by {row['job']}" if row["job"] not in (None, row["asset"]) else ""
    how = f", {row['how']}" if row["how"] in ("filter", "join", "group", "sort") else ""
    return f"{row['type'] or 'asset'}{job}{how}{', dormant' * row['dormant']}"


def as_markdown(impact: Impact, footnote: str) -> str:
    """A summary for a pull request: what breaks and whom to tell, and only then why."""
    gravest = sorted(impact.affected, key=lambda row: list(EFFECTS).index(row["effect"]))
    blocks = ["## Lineage impact", f"**{prose(headline(impact), None)}**", *_lead(gravest)]
    caveats = [*(prose(each, _LONGEST_DOUBT) for each in impact.doubts), *(code(each, 300) for each in impact.assumed)]
    blocks += ["\n".join(f"- {caveat}" for caveat in caveats[:_MOST_CHANGES])] * bool(caveats)
    owners = list(dict.fromkeys(row["owner"] for row in gravest))
    for owner in owners[:_MOST_OWNERS]:
        affected = [row for row in gravest if row["owner"] == owner]
        blocks.append(f"### Tell {code(owner, 80)}" if owner else f"### {NO_OWNER}")
        blocks.append(markup.table(["What", "Type", "Effect", "Through"], [*map(_row, affected[:_MOST_OF_AN_OWNER])]))
        blocks += _more(len(affected) - _MOST_OF_AN_OWNER, "row")
    blocks += _more(len(owners) - _MOST_OWNERS, "owner")
    blocks += ["### How it spreads", _fenced(_diagram(gravest), "mermaid")] if gravest else []
    if changes := sorted((c for c in impact.changes or () if c["change"] != SAME), key=lambda c: not c["breaking"]):
        breaking = "no: nothing uses it" if impact.verdict == "harmless" else "**yes**"
        rows = [_change_row(change, breaking) for change in changes[:_MOST_CHANGES]]
        blocks += ["### What changes", markup.table(["Where", "Change", "Breaking", "Before", "After"], rows)]
        blocks += _more(len(changes) - _MOST_CHANGES, "change")
    if impact.select:
        is_short = len(impact.select) <= _LONGEST_SELECTOR
        blocks += ["### What to rebuild", _fenced(_command(impact.select), "sh") if is_short else _TOO_LONG]
        blocks += (prose(note) for note in _of_a_full_refresh(impact))
    if impact.gaps:
        blocks += [
            "### Gaps that could change this",
            "\n".join(f"- {prose(gap_in_words(g))}" for g in impact.gaps[:MOST_GAPS]),
        ]
        blocks += _more(len(impact.gaps) - MOST_GAPS, "gap")
    return "\n\n".join([*blocks, prose(" ".join([*_held_against(impact), footnote]), None)]) + "\n"


def _lead(gravest: list[Affected]) -> list[str]:
    lines = []
    for words, effects in (("Breaks", ("refused", "breaks")), ("Goes stale", ("stale",))):
        names = [row["consumer"] or row["object"] or row["asset"] for row in gravest if row["effect"] in effects]
        lines += [(words, names)]
    lines.append(("Tell", [row["owner"] for row in gravest if row["owner"]]))
    listings = ((words, [code(name, 80) for name in dict.fromkeys(names)]) for words, names in lines if names)
    return list(filter(None, ["\n".join(f"- {words}: {listed(names, _MOST_LEADING)}" for words, names in listings)]))


def _diagram(gravest: list[Affected]) -> str:
    """The paths to what is affected. Where they are too many, those to the gravest effects."""
    boxes: dict[str, Box] = {}
    arrows: dict[Arrow, None] = {}
    for row in gravest:
        path = [*row["path"][:-1], f"consumer {row['consumer']}" if row["consumer"] else row["path"][-1]]
        for place, name in enumerate(path):
            boxes.setdefault(name, Box(name, "asset" if place else "focus"))
        label = f"{_name(row)}{' breaks' * (row['effect'] == 'breaks')}"
        if row["consumer"] or not boxes[path[-1]].label:
            boxes[path[-1]] = Box(path[-1], "consumer" if row["consumer"] else boxes[path[-1]].role, label)
        arrows |= dict.fromkeys(Arrow(*ends, "solid") for ends in pairwise(path))
    short = [box._replace(label=clean(box.label or box.name, 80)) for box in boxes.values()]
    return as_mermaid(short, list(arrows), _MOST_BOXES).text


def _fenced(text: str, language: str) -> str:
    fence = markup.longer_backticks(text, 3)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _command(select: str) -> str:
    return f"dbt build --select {shlex.join(map(clean, select.split(' ')))}"


def _of_a_full_refresh(impact: Impact) -> list[str]:
    note = f"Without --full-refresh, these keep their old rows and columns: {impact.full_refresh}"
    return [note] * bool(impact.full_refresh)


def _held_against(impact: Impact) -> list[str]:
    return [f"Compared with {impact.base}."] * bool(impact.base)


def _change_row(change: Row, breaking: str) -> str:
    texts = (code(change[side], 150) if change[side] else "" for side in ("before", "after"))
    where = code(dotted(change["asset"], change["column"]), 100)
    return markup.cells(where, prose(change["change"], 150), breaking if change["breaking"] else "no", *texts)


def _row(row: Affected) -> str:
    path = row["path"][:-1]
    shown = [code(name, 50) for name in path]
    shown = shown if len(shown) <= _LONGEST_PATH else [*shown[:2], "…", *shown[-2:]]
    effect = f"**{EFFECTS[row['effect']]}**" if row["effect"] in ("refused", "breaks") else EFFECTS[row["effect"]]
    return markup.cells(code(_name(row), 80), prose(clean(row["type"] or "asset", 20)), effect, " → ".join(shown))


def _more(count: int, noun: str) -> list[str]:
    return [f"And {counted(count, f'more {noun}')}: `--format csv` lists all."] if count > 0 else []
