"""Markdown in which names stay text: they make no link, image, mention or markup."""

from __future__ import annotations

import re

from lineage_miner.reports.text import clean

# A backslash does not stop a forge from linking an address or calling a @name. Only a code span does.
_HARMLESS_WORD = re.compile(
    r"\(?(?:[^\W\d_]+(?:['-][^\W\d_]+)*|\d{1,6}(?:[,.:]\d{1,3})*(?:%|st|nd|rd|th)?|\d{4}-\d\d-\d\d)\)?[.,:;]?"
)
_SPAN = re.compile("`[^`]+`")


def longer_backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str, most: int | None = 200) -> str:
    text = clean(text, most).strip() or " "
    fence, space = longer_backticks(text, 1), " " * ("`" in text)
    return f"{fence}{space}{text}{space}{fence}"


def prose(text: str, most: int | None = 500) -> str:
    """
    >>> prose("Reads prod.raw.orders, says @here. See `lineage-miner gaps`.")
    'Reads `prod.raw.orders`, says `@here`. See `lineage-miner gaps`.'
    """

    def safe(word: str) -> str:
        name = word.rstrip(".,:;") or word
        return (
            word
            if _HARMLESS_WORD.fullmatch(word)
            else code(name.strip("`") if _SPAN.fullmatch(name) else name) + word[len(name) :]
        )

    words = re.findall(rf"{_SPAN.pattern}\S*|\S+", clean(text, most))
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", " ".join(map(safe, words)))  # or it would start a list


def cells(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def table(headings: list[str], rows: list[str]) -> str:
    return "\n".join([cells(*headings), "|" + "---|" * len(headings), *rows])
