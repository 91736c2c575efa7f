"""A plan as SQL-like text, to read and to compare. It would not run: all its subqueries are made one SELECT."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import accumulate

from lineage_miner.parse.plans.outline import Outline, Term, outline_of, quoted

_HEADS = {
    "append": "INSERT INTO {}",
    "overwrite": "INSERT OVERWRITE {}",
    "create": "CREATE OR REPLACE TABLE {} AS",
    "view": "CREATE VIEW {} AS",
    "empty": "TRUNCATE TABLE {}",
    "drop": "DROP TABLE {}",
    "rename": "ALTER TABLE {} RENAME TO {}",
    "fetch": "",
}
_MERGE_ACTIONS = {
    "updates": "WHEN MATCHED THEN UPDATE",
    "deletes": "WHEN MATCHED THEN DELETE",
    "inserts": "WHEN NOT MATCHED THEN INSERT",
}
_GENERATOR = re.compile(r"(?:(?:pos)?explode|inline|stack|json_tuple)\(")
_SPELLINGS = {"windowspecdefinition(": "OVER (", " INSET ": " IN "}


def as_sql(shape: str) -> str:
    r"""A plan's shape with names and expressions in place of its numbers.

    >>> as_sql("@1 path /gross\n@2 table shop.orders\nappend @1\nfrom @2\n#1 @2 amount\n#2 = (#1 * ?)\nset #2 gross")
    'INSERT INTO `/gross` SELECT amount * ? AS gross FROM shop.orders'
    """
    try:
        outline = outline_of(shape)
        text = " ".join(filter(None, _statement(outline)))
    except (LookupError, ValueError):  # a damaged shape is still shown
        return shape
    for printed, usual in _SPELLINGS.items():
        text = text.replace(printed, usual)
    return text + " /* not all of the plan is known */" * bool(outline.gaps - {"unnamed_system"})


def _statement(outline: Outline) -> Iterator[str]:
    verb, writer, target = outline.verb, outline.words("writer"), "".join(outline.targets[:1])
    names = [quoted(name) if name else "" for name in outline.listed("column")]
    if verb == "declare":
        yield f"CREATE TABLE {target}" + f" ({', '.join(names)})" * bool(names)
    elif verb == "alter":
        yield f"ALTER TABLE {target} " + ", ".join(map(_alteration, names[::2], names[1::2]))
    elif "clone" in outline.lines or "restore" in writer:
        yield f"RESTORE TABLE {target}" if "restore" in writer else f"CREATE TABLE {target} CLONE {_from(outline)}"
    elif "merge" in writer:
        yield f"MERGE INTO {target} USING {_from(outline, without=target)}"
        yield from _choice_of_rows(outline)
        yield from (words for action, words in _MERGE_ACTIONS.items() if action in writer)
        yield _assignments(outline)
    elif writer & {"update", "delete"}:
        yield f"UPDATE {target} {_assignments(outline)}" if "update" in writer else f"DELETE FROM {target}"
        yield f"USING {_from(outline, without=target)}" if {*outline.sources} - {target} else ""
        yield from _choice_of_rows(outline)
    else:
        head = "CREATE TABLE {} AS" if verb == "create" and "first_build" in writer else _HEADS.get(verb)
        yield head.format(*outline.targets) if head is not None else f"{verb.upper()} {target}"
        yield "REPLACING SOME ROWS" if verb == "append" and "overwrites" in writer else ""
        yield as_select(outline) if outline.columns or outline.sources else ""


def _alteration(old: str, new: str) -> str:
    return f"RENAME COLUMN {old} TO {new}" if old and new else f"DROP COLUMN {old}" if old else f"ADD COLUMN {new}"


def _assignments(outline: Outline) -> str:
    pairs = [f"{quoted(name)} = {_bare(term)}" for name, term in outline.columns if name]
    return f"SET {', '.join(pairs)}" if pairs else ""


def as_select(outline: Outline) -> str:
    """The query of an outline, whatever is done with its rows."""
    items = ", ".join(_item(name, term) for name, term in outline.columns) or "?"
    rest = [f"FROM {_from(outline)}" if outline.sources else "", *_choice_of_rows(outline)]
    return " ".join(filter(None, [f"SELECT {items}", *rest]))


def _item(name: str, term: Term) -> str:
    is_its_own = [column for _, column in term.inputs] == [name] and f".{term.text}".endswith(f".{quoted(name)}")
    is_its_own = is_its_own and "(" not in term.text
    return _bare(term) if not name or is_its_own else f"{_bare(term)} AS {quoted(name)}"


def _from(outline: Outline, without: str = "") -> str:
    """The sources, each either listed at the start or after the first join that has it on its right."""
    joined: dict[str, None] = {}
    joins = []
    for kind, side, conditions in outline.joins:
        own = [dataset for dataset in side if dataset not in joined] or side or ["?"]
        joined |= dict.fromkeys(own)
        relation = own[0] if len(own) == 1 else f"({', '.join(own)})"
        words = "JOIN" if kind == "inner" else f"{kind.upper()} JOIN"
        joins.append(f"{words} {relation}" + f" ON {_all_of(conditions)}" * bool(conditions))
    others = [dataset for dataset in outline.sources if dataset not in joined]
    first = [dataset for dataset in others if dataset != without] or others or outline.sources[:1] or ["?"]
    return " ".join([", ".join(first), *joins])


def _choice_of_rows(outline: Outline) -> Iterator[str]:
    clauses, choices = outline.clauses, outline.words("chooses")
    generators = [term for term in clauses["join"] if _GENERATOR.match(term.text)]
    yield from (f"LATERAL VIEW {'OUTER ' * ('outer' in choices)}{term.text}" for term in generators)
    if others := [term for term in clauses["join"] if term not in generators]:
        yield f"ON {_all_of(others)}"
    yield f"WHERE {_all_of(clauses['filter'])}" if clauses["filter"] else ""
    yield f"GROUP BY {', '.join(map(_bare, clauses['group']))}" if clauses["group"] else ""
    yield "HAVING ?" if "having" in choices else ""
    yield f"ORDER BY {', '.join(map(_bare, clauses['sort']))}" if clauses["sort"] else ""
    yield from (f"{word.upper()} ?" for word in sorted(choices - {"outer", "having"}))


def _all_of(conditions: Iterable[Term]) -> str:
    return " AND ".join(term.text if " OR " in term.text else _bare(term) for term in conditions)


def _bare(term: Term) -> str:
    """An expression without the brackets around all of it."""
    depths = list(accumulate((mark == "(") - (mark == ")") for mark in term.text))
    return term.text[1:-1] if term.text.startswith("(") and 0 not in depths[:-1] and not depths[-1] else term.text
