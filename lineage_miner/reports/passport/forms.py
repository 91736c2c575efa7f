"""A passport's sections in each form."""

from __future__ import annotations

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from lineage_miner.graph.times import minute
from lineage_miner.reports import markdown, rows
from lineage_miner.reports.pages import Page
from lineage_miner.reports.passport.cells import Cell, Section
from lineage_miner.reports.passport.sections import sheet
from lineage_miner.reports.rows import Row
from lineage_miner.reports.text import clean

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
_DICTIONARY = "asset column position description terms tags labels sources expressions".split()


def _sections(passport: Row) -> Iterator[Section]:
    """Without the columns that are empty in every row."""
    for section in sheet(passport).sections:
        if not section.headings:
            yield section
            continue
        used = [at for at in range(len(section.headings)) if any(row[at].text for row in section.rows)]
        headings = [section.headings[at] for at in used]
        yield section._replace(headings=headings, rows=[[row[at] for at in used] for row in section.rows])


def _standing(passport: Row) -> str:
    as_of = f", as of {minute(passport['as_of'])}" if passport["as_of"] else ""
    return f"From version {passport['store_version']} of the store{as_of}."


def terminal(passport: Row) -> RenderableType:
    """Two columns, since more would break names across lines."""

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


def as_markdown(passport: Row) -> str:
    def text(cell: Cell) -> str:
        return cell.text and (markdown.code if cell.kind in _VERBATIM else markdown.prose)(cell.text, None)

    summary, badges, _ = sheet(passport)
    blocks = [f"# {markdown.code(passport['asset'], None)}", markdown.prose(summary, None)]
    blocks.append(" · ".join(f"**{text(badge)}**" for badge in badges))
    for title, headings, lines, note in _sections(passport):
        if headings:
            body = markdown.table([*headings], [markdown.cells(*map(text, line)) for line in lines])
        else:
            body = "\n".join(f"- **{line[0].text}:** {text(line[1])}" for line in lines)
        blocks += [f"## {title}", body, markdown.prose(note, None)]
    return "\n\n".join(filter(None, [*blocks, _standing(passport)])) + "\n"


def as_html(passport: Row) -> str:
    page, (summary, badges, _) = Page(__package__), sheet(passport)
    return page.render(
        "passport.html",
        style=page.part("cells.css") + page.part("style.css"),
        asset=passport["asset"],
        summary=summary,
        badges=badges,
        sections=list(_sections(passport)),
        standing=_standing(passport),
    )


def as_csv(passport: Row) -> str:
    """The data dictionary."""
    entries = [{"asset": passport["asset"], **entry} for entry in passport["dictionary"]]
    return rows.as_csv(entries, _DICTIONARY)
