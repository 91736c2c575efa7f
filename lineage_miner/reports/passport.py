"""An asset's passport for a terminal, a wiki, a browser or a spreadsheet."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from lineage_miner.core.model import CATALOG, DECLARED, SQL_CODE
from lineage_miner.core.wording import clean, counted, listed
from lineage_miner.graph.times import minute
from lineage_miner.parse.sql.comparison import excerpts
from lineage_miner.questions.passport import Passport
from lineage_miner.reports import markup, rows
from lineage_miner.reports.markup import Page
from lineage_miner.reports.rows import Row, ran_by

Kind = Literal["words", "name", "code", "asset", "consumer", "column", "label", "good", "warn", "bad", "unknown"]
_MOST_LISTED, _LONGEST = 12, 1000
_MOST_CHANGES, _MOST_GAPS = 50, 20
_METHODS = {DECLARED: "declared", SQL_CODE: "in code only", CATALOG: "by definition"}
_STYLES = {
    "asset": "cyan",
    "consumer": "cyan",
    "good": "green",
    "warn": "yellow",
    "label": "red",
    "bad": "bold red",
    "unknown": "dim",
}
_WIDEST_FIRST_COLUMN = 44
_VERBATIM = ("name", "code", "asset", "consumer", "column", "label")
_DICTIONARY = "asset column position description terms tags labels sources expressions data_type nullable".split()


class Cell(NamedTuple):
    text: str
    kind: Kind = "words"


class Section(NamedTuple):
    """A table of a passport. With no headings, each row is a label and its value."""

    title: str
    headings: Sequence[str]
    rows: list[list[Cell]]
    note: str = ""


class Sheet(NamedTuple):
    summary: str
    badges: list[Cell]
    sections: list[Section]


NOT_KNOWN, NOTHING = Cell("not known", "unknown"), Cell("")
_ON_DROP = {
    "refused": Cell("blocks a drop", "warn"),
    "breaks": Cell("breaks on a drop", "warn"),
    "loses_rows": Cell("loses rows on a drop", "warn"),
    "goes": Cell("is dropped with it"),
}


def cell(text: str | None, kind: Kind = "words", otherwise: Cell = NOTHING) -> Cell:
    return Cell(clean(text, None if kind in ("asset", "consumer", "column") else _LONGEST), kind) if text else otherwise


def facts(title: str, rows: Iterable[tuple[str, Cell]], note: str = "") -> Section:
    return Section(title, (), [[Cell(label), value] for label, value in rows if value.text], note)


def when(at: datetime | None, otherwise: Cell = NOT_KNOWN) -> Cell:
    return Cell(minute(at)) if at else otherwise


def several(names: Sequence[str], kind: Kind = "name", otherwise: Cell = NOTHING) -> Cell:
    return cell(listed(names, _MOST_LISTED), kind, otherwise)


def sheet(passport: Passport) -> Sheet:
    """What every form of a passport says, and in which order."""
    asset, dependents = passport["asset"], passport["dependents"]
    sections = [
        _identity(passport),
        _dictionary(passport),
        _dependents("Keys, triggers and the like", [each for each in dependents if each["asset"] == asset], asset),
        _latest_run(passport["latest_run"], passport["freshness"]),
        _neighbours("Inputs", passport["inputs"], "The logs show nothing feeding it."),
        _logic(passport),
        _checks(passport["checks"]),
        _neighbours("Feeds", passport["feeds"], "The logs show nothing that it feeds."),
        _dependents("Named in definitions", [each for each in dependents if each["asset"] != asset], asset),
        _consumers(passport["consumers"]),
        _hints(passport),
        _changes(passport["changes"]),
        _statement(passport["latest_run"]),
        _gaps(passport["gaps"], passport["vague_gaps"], passport["caveats"]),
    ]
    shown = [section for section in sections if section.rows or section.note]
    return Sheet(cell(passport["description"]).text, list(_badges(passport)), shown)


def _badges(passport: Passport) -> Iterator[Cell]:
    if passport["absent"]:
        yield Cell("Dropped" if passport["dropped_at"] else "Not there at that time", "bad")
    if (status := passport["freshness"]["status"]) != "unknown":
        yield Cell(status.capitalize(), "good" if status == "fresh" else "bad")
    if failed := sum(check["passed"] is False for check in passport["checks"]):
        yield Cell(f"{counted(failed, 'check')} failed", "bad")
    if any(edge["dormant"] for edge in passport["inputs"]):
        yield Cell("Dormant input", "warn")
    if passport["gaps"]:
        yield Cell(counted(len(passport["gaps"]), "gap"), "warn")


def _identity(passport: Passport) -> Section:
    schema = passport["schema"]
    digest = schema["hash"] and f"{schema['hash']['algorithm']}:{schema['hash']['value']}"
    rows = [
        ("Type", cell((passport["type"] or "").replace("_", " "), otherwise=NOT_KNOWN)),
        ("Owner", cell(passport["owner"], "name", NOT_KNOWN)),
        ("Made by", several(passport["jobs"], otherwise=NOT_KNOWN)),
        ("First seen", when(passport["first_seen"])),
        ("Dropped", when(passport["dropped_at"], NOTHING)),
        ("Terms", several(passport["terms"])),
        ("Tags", several(passport["tags"])),
        ("Labels", several(passport["labels"], "label")),
        ("Schema hash", cell(digest, "code", NOT_KNOWN)),
    ]
    return facts("Identity", rows)


def _latest_run(run: Row | None, freshness: Row) -> Section:
    status = {"unknown": "not known"}.get(freshness["status"], freshness["status"])
    fresh = ("Freshness", cell(f"{status}: {freshness['reason']}"))
    if run is None:
        return facts("Latest run", [("When", NOT_KNOWN), fresh])
    count = run["rows_written"]
    rows = [
        ("When", when(run["at"])),
        ("Job", cell(run["job"] + (f" as {run['account']}" if run["account"] else ""), "name")),
        *([("Application", cell(run["application"], "name"))] if run["application"] else ()),
        *([("Call site", cell(run["call_site"], "code"))] if run["call_site"] else ()),
        ("Id", cell(run["statement_id"], "code")),
        ("Commit", cell(run["commit"], "code", NOT_KNOWN)),
        ("Code", cell(" ".join(filter(None, (run["repository"], run["branch"], run["path"]))), "name")),
        ("Rows written", NOT_KNOWN if count is None else Cell(f"{count:,}")),
        ("Data version", cell(run["data_version"], "code", NOT_KNOWN)),
    ]
    return facts("Latest run", [*rows, fresh])


def _statement(run: Row | None) -> Section:
    rows = [[cell(run["statement"], "code")]] if run and run["statement"] else []
    return Section("Latest statement", ("Without its literals",), rows)


def _checks(checks: list[Row]) -> Section:
    results = {True: Cell("passed", "good"), False: Cell("failed", "bad"), None: NOT_KNOWN}
    rows = [
        [
            cell(each["check"], "name", NOT_KNOWN),
            results[each["passed"]],
            cell(each["column"], "code"),
            when(each["at"]),
        ]
        for each in sorted(checks, key=lambda each: each["passed"] is not False)
    ]
    return Section("Checks", ("Check", "Result", "Column", "When"), rows, "" if rows else "None is known.")


def _gaps(gaps: list[Row], vague: int, caveats: list[str]) -> Section:
    rows = [
        [
            cell(gap["reason"].replace("_", " ").capitalize()),
            cell(gap["detail"], "name"),
            cell(counted(gap["statements"], "statement") if gap["statements"] else None),
            cell(gap["remedy"]),
        ]
        for gap in gaps[:_MOST_GAPS]
    ]
    notes = [f"{counted(len(gaps) - len(rows), 'more gap')} may name it."] * (len(gaps) > len(rows))
    notes += [f"The store has {counted(vague, 'gap')} that could concern any asset."] * bool(vague)
    return Section(
        "Gaps that could change this", ("Reason", "Detail", "Size", "Remedy"), rows, " ".join(notes + caveats)
    )


def _dictionary(passport: Passport) -> Section:
    rows = [
        [
            cell(entry["column"], "column"),
            cell(" ".join(filter(None, (entry["data_type"], "not null" * (entry["nullable"] is False)))), "name"),
            several(entry["labels"], "label"),
            cell(entry["description"]),
            several([*entry["terms"], *entry["tags"]]),
            several(entry["sources"]),
            cell("; ".join(entry["expressions"]), "code"),
        ]
        for entry in passport["dictionary"]
    ]
    lacks = ["There may be others."] * (not passport["schema"]["complete"])
    lacks += ["Their types are not known."] * (not any(entry["data_type"] for entry in passport["dictionary"]))
    headings = ("Column", "Type", "Labels", "Description", "Terms and tags", "From", "Expression")
    return Section("Columns", headings, rows, " ".join(lacks) if rows else "Not known.")


def _dependents(title: str, dependents: list[Row], asset: str) -> Section:
    rows = [
        [
            cell(each["name"], "asset" if each["name"] == each["asset"] else "name"),
            cell("parent" if each["on_drop"] == "loses_rows" else each["kind"].replace("_", " ")),
            cell(None if each["asset"] in (each["name"], asset) else each["asset"], "asset"),
            NOTHING if (each["asset"], each["on_drop"]) == (asset, "goes") else _ON_DROP[each["on_drop"]],
            several(each["columns"], "code"),
        ]
        for each in dependents
    ]
    return Section(title, ("Name", "Kind", "Of", "On a drop", "Columns"), rows)


def _neighbours(title: str, edges: list[Row], nothing: str) -> Section:
    def state(edge: Row) -> Cell:
        if edge["dormant"] or edge["overdue"]:
            return Cell("dormant" if edge["dormant"] else "declared, review overdue", "warn")
        return cell(_METHODS.get(edge["method"]))

    rows = [
        [
            cell(edge["asset"], "asset"),
            state(edge),
            NOTHING if edge["method"] == CATALOG else cell(edge["job"], "name"),
            cell(f"since {edge['valid_from']:%Y-%m-%d}"),
            cell(edge["last_seen"] and f"last {minute(edge['last_seen'])}"),
        ]
        for edge in edges
    ]
    return Section(title, ("Asset", "State", "Job", "Held", "Run"), rows, "" if rows else nothing)


def _logic(passport: Passport) -> Section:
    rows = [
        [
            cell(step["how"].capitalize() + (f" into {step['column']}" if step["column"] else "")),
            cell(step["expression"], "code"),
            several(step["uses"]),
        ]
        for step in (*passport["filters"], *passport["joins"], *passport["aggregations"])
    ]
    nothing = "None is known." if passport["inputs"] and not rows else ""
    return Section("Filters, joins and aggregations", ("Step", "Expression", "Uses"), rows, nothing)


def _consumers(consumers: list[Row]) -> Section:
    rows = [
        [
            cell(each["consumer"], "consumer"),
            cell(each["account"] and f"as {each['account']}", "name"),
            cell(f"{each['cadence']}, {counted(each['statements'], 'statement')}"),
            cell(f"last {each['last_seen']:%Y-%m-%d}"),
            several(each["columns"], "code"),
            cell(f"via {listed(each['via'], 3)}" if each["via"] else None, "name"),
        ]
        for each in sorted(consumers, key=lambda each: -each["statements"])
    ]
    headings = ("Consumer", "Account", "Reads", "Read", "Columns", "Views")
    return Section("Consumers", headings, rows, "" if rows else "The logs show no reader.")


def _hints(passport: Passport) -> Section:
    rows = [
        [cell(hint[end], "asset"), Cell(words), Cell(f"{hint['confidence']:.0%} sure")]
        for hint in passport["hints"]
        for end, words in (("source", "may feed it"), ("target", "may come from it"))
        if hint[end] != passport["asset"]
    ]
    return Section("Hints", ("Asset", "Relation", "Confidence"), rows, "Inferred from values." if rows else "")


def _changes(changes: list[Row]) -> Section:
    def sides(change: Row) -> list[Cell]:
        before, after = change["before"], change["after"]
        if not (before and after):
            return [NOTHING, NOTHING]
        before, after = excerpts(before, after) if max(len(before), len(after)) > 80 else (before, after)
        return [cell(f"- {before}", "code"), cell(f"+ {after}", "code")]

    noted = [key for key in ("reason", "migration") if any(change[key] for change in changes[-_MOST_CHANGES:])]
    rows = [
        [
            when(change["at"], Cell("Before the logs")),
            Cell("breaking", "bad") if change["breaking"] else NOTHING,
            cell(": ".join(filter(None, (change["column"], change["change"])))),
            cell(ran_by(change), "name"),
            *sides(change),
            *(cell(change[key]) if change[key] else NOTHING for key in noted),
        ]
        for change in changes[::-1][:_MOST_CHANGES]
    ]
    more = f"`history` also lists {counted(len(changes) - len(rows), 'earlier change')}." * (len(changes) > len(rows))
    headings = ("When", "Risk", "Change", "Made by", "Before", "After", *map(str.capitalize, noted))
    return Section("Change log", headings, rows, more if rows else "None is known.")


def _sections(passport: Passport) -> Iterator[Section]:
    """The passport's sections, without the columns that are empty in every row."""
    for section in sheet(passport).sections:
        if not section.headings:
            yield section
            continue
        used = [at for at in range(len(section.headings)) if any(row[at].text for row in section.rows)]
        headings = [section.headings[at] for at in used]
        yield section._replace(headings=headings, rows=[[row[at] for at in used] for row in section.rows])


def _standing(passport: Passport) -> str:
    as_of = f", as of {minute(passport['as_of'])}" if passport["as_of"] else ""
    return f"From version {passport['store_version']} of the store{as_of}."


def terminal(passport: Passport) -> RenderableType:
    """A passport in two columns, since more would break names across lines."""

    def text(cell: Cell) -> Text:
        return Text(cell.text, _STYLES.get(cell.kind, ""))

    summary, badges, _ = sheet(passport)
    parts: list[RenderableType] = [Text("  ").join([Text(clean(passport["asset"]), "bold"), *map(text, badges)])]
    parts += [Text(summary)] if summary else []
    for title, headings, lines, note in _sections(passport):
        table = Table.grid(padding=(0, 2))
        table.add_column(overflow="fold", max_width=_WIDEST_FIRST_COLUMN)
        table.add_column(overflow="fold")
        for first, *others in lines:
            words = Text(" · ").join(text(cell) for cell in others if cell.text and cell.kind != "code")
            code = [text(cell) for cell in others if cell.text and cell.kind == "code"]
            table.add_row(text(first), Text("\n").join(filter(None, [words, *code])))
        if len(headings) == 1:
            table.columns[0].max_width = None
        body: list[RenderableType] = [*([table] if lines else []), *([Text(note, "dim")] if note else [])]
        parts += [Text(f"\n{title}", "bold"), Padding(Group(*body), (0, 0, 0, 2), expand=False)]
    return Group(*parts)


def as_markdown(passport: Passport) -> str:
    def text(cell: Cell) -> str:
        return cell.text and (markup.code if cell.kind in _VERBATIM else markup.prose)(cell.text, None)

    summary, badges, _ = sheet(passport)
    blocks = [f"# {markup.code(passport['asset'], None)}", markup.prose(summary, None)]
    blocks.append(" · ".join(f"**{text(badge)}**" for badge in badges))
    for title, headings, lines, note in _sections(passport):
        if headings:
            body = markup.table([*headings], [markup.cells(*map(text, line)) for line in lines])
        else:
            body = "\n".join(f"- **{line[0].text}:** {text(line[1])}" for line in lines)
        blocks += [f"## {title}", body, markup.prose(note, None)]
    return "\n\n".join(filter(None, [*blocks, _standing(passport)])) + "\n"


def as_html(passport: Passport) -> str:
    page, (summary, badges, _) = Page("passport"), sheet(passport)
    return page.render(
        "passport.html",
        style=page.part("cells.css") + page.part("style.css"),
        asset=passport["asset"],
        summary=summary,
        badges=badges,
        sections=list(_sections(passport)),
        standing=_standing(passport),
    )


def as_csv(passport: Passport) -> str:
    """The data dictionary."""
    entries = [{"asset": passport["asset"], **entry} for entry in passport["dictionary"]]
    return rows.as_csv(entries, _DICTIONARY)
