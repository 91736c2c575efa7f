"""Reads dbt's templates without running them, to tell what a project says from what a target or a run makes of it.

A piece of a template *varies* if two compilations of one project may render it differently: it asks `is_incremental()`,
the target, the environment, the clock or the database. Such a piece is compared by its source, and the rest by its SQL.
"""

from __future__ import annotations

import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from lineage_miner.core.dialects import Dialect
from lineage_miner.parse.sql.text.lexer import tokenize

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_TAG = re.compile(rf"""(\{{#.*?#\}}|\{{\{{(?:{_QUOTED}|[^'"])*?\}}\}}|\{{%(?:{_QUOTED}|[^'"])*?%\}})""", re.DOTALL)
_WORD = re.compile(rf"{_QUOTED}|\w+|\S", re.DOTALL)
_CALLED = re.compile(r"""\b(\w+)\s*\(|dispatch\(\s*['"](\w+)|\{%-?\s*call\s+(\w+)""")
_INCREMENTAL = "is_incremental"
_VARYING = re.compile(
    rf"\b(?:{_INCREMENTAL}|should_full_refresh|target(?!\.type)(?=[.\[])|env_var|run_started_at|invocation_\w+|flags\."
    r"|thread_id|dbt_version|modules\.datetime|model\.batch|this\.(?:schema|database)|run_query|load_result"
    r"|load_relation|adapter\.(?:get|list|check)_)"
)
_FROM_OUTSIDE = re.compile(r"\b(?:var\s*\(|config\.(?:get|require|meta_get)|model\.(?:config|meta|columns)|graph\.)")
_RELATION = re.compile(r"this|(?:ref|source)\s*\([^()]*\)")
_ONE_CALL = re.compile(r"(?:\w+\.)?(\w+)\s*\(.*\)", re.DOTALL)
_ALL_COLUMNS = re.compile(r"(?:\w+\.)?star\s*\(")
_NAME_PATTERN = r'(?:"[^"]*"|`[^`]*`|\[[^\]]*\]|[^\s,;()\x27"`\[])+'
_BLOCKS = frozenset("if for set call macro filter raw with test snapshot materialization".split())
_MOST_DEPTH = 4


class Piece(NamedTuple):
    """Some text, one `{{ value }}`, or one `{% statement %}` with all that is in it."""

    kind: Literal["text", "value", "if", "silent", "block"]
    source: str
    code: str = ""
    """What stands in its tag; of an `if`, all its conditions."""
    branches: tuple[tuple[Piece, ...], ...] = ()
    varies: bool = False


class Split(NamedTuple):
    """A compiled template without what varies."""

    sql: str
    incremental: str = ""
    """What its variables came to in the branches for incremental runs, if it was compiled with those."""


def _inside(tag: str) -> str:
    return tag[2:-2].strip().strip("+-").strip()


def _pieces(parts: Iterator[str], closers: tuple[str, ...] = ()) -> tuple[tuple[Piece, ...], str]:
    """The pieces up to the tag that closes their block, and that tag."""
    pieces: list[Piece] = []
    for part in parts:
        code = _inside(part)
        verb = "".join(re.findall(r"^\w+", code))
        if not _TAG.fullmatch(part):
            pieces += [Piece("text", part)] * bool(part)
        elif part.startswith("{{"):
            pieces.append(Piece("silent" if verb == "config" else "value", part, code))
        elif part.startswith("{%") and verb in closers:
            return tuple(pieces), part
        elif part.startswith("{%"):
            is_block = verb in _BLOCKS and not (verb == "set" and "=" in code)
            pieces.append(_block(verb, part, parts) if is_block else Piece("silent", part, code))
    return tuple(pieces), ""


def _block(verb: str, tag: str, parts: Iterator[str]) -> Piece:
    source, conditions, branches = tag, "", []
    while tag and not _inside(tag).startswith("end"):
        conditions += f" {_inside(tag)}"
        branch, tag = _pieces(parts, (f"end{verb}", *(("elif", "else") if verb == "if" else ())))
        source += "".join(piece.source for piece in branch) + tag
        branches.append(branch)
    kind: Literal["if", "silent", "block"] = "if" if verb == "if" else "silent" if verb == "set" else "block"
    return Piece(kind, source, conditions.strip(), tuple(branches))


def _code_in(source: str) -> str:
    return " ".join(tag for tag in _TAG.findall(source) if not tag.startswith("{#"))


class Macros:
    """The macros of a project and its packages, by the names that call them. dbt's own are left out."""

    def __init__(self, sources: Iterable[tuple[str, str]], dialect: Dialect) -> None:
        self._dialect, self._named = dialect, defaultdict(list)
        for name, source in sorted(sources):
            for called_as in {name, name.rpartition("__")[2]}:  # dispatch finds `postgres__star` for `star`
                self._named[called_as].append(source)
        self._calls, self._plain = cache(self._called_in), cache(self._without_layout)
        self._code = cache(_code_in)

    def _called_in(self, source: str) -> set[str]:
        return {name for names in _CALLED.findall(self._code(source)) for name in names if name in self._named}

    def used_by(self, source: str) -> list[str]:
        """The sources of the macros that a template calls, and of those that they call."""
        names = list(self._calls(source))
        for name in names:
            names += {each for macro in self._named[name] for each in self._calls(macro)}.difference(names)
        return [macro for name in sorted(names) for macro in self._named[name]]

    def _all_code(self, source: str) -> str:
        return " ".join([self._code(source), *map(self._code, self.used_by(source))])

    def varies(self, source: str) -> bool:
        return bool(_VARYING.search(self._all_code(source)))

    def uses_variables(self, source: str) -> bool:
        """Whether its SQL can change while it and its macros stay as they are."""
        return bool(_FROM_OUTSIDE.search(self._all_code(source)))

    def is_for_incremental_runs(self, piece: Piece) -> bool:
        asked = set(_VARYING.findall(self._all_code(piece.source)))
        return piece.kind == "if" and len(piece.branches) == 1 and asked == {_INCREMENTAL}

    def plainly(self, source: str) -> str:
        """A template and its macros, without comments and layout."""
        return " ".join([self._without_layout(source), *map(self._plain, self.used_by(source))])

    def _without_layout(self, source: str) -> str:
        parts = [part for part in _TAG.split(source) if not re.match(r"\{#|\{\{-?\s*config\b", part)]
        tags = [part for part in parts if _TAG.fullmatch(part)]
        sql = "".join("_tag_" if _TAG.fullmatch(part) else part for part in parts)
        words = [token.key or token.text for token in tokenize(sql, self._dialect)]
        return " ".join([*words, *(word.replace('"', "'") for tag in tags for word in _WORD.findall(_inside(tag)))])

    def body(self, code: str) -> tuple[Piece, ...] | None:
        """The pieces of the macro that some code calls, if it is one call and the macro's text is its result."""
        sources = self._named.get(found[1], []) if (found := _ONE_CALL.fullmatch(code)) else []
        if len(sources) != 1 or "return" in _code_in(sources[0]):
            return None
        return next((each.branches[0] for each in _pieces(iter(_TAG.split(sources[0])))[0] if each.branches), None)


class Template:
    def __init__(self, source: str, macros: Macros) -> None:
        self._macros = macros
        self._names: set[str] = set()
        """Of the template's own variables whose values vary."""
        self.varying: list[str] = []
        """The source of each piece that varies, and of each call that leads to one."""
        self._pieces = tuple(self._marked(_pieces(iter(_TAG.split(source)))[0], 0))

    def _varies(self, source: str) -> bool:
        return self._macros.varies(source) or not self._names.isdisjoint(_WORD.findall(_code_in(source)))

    def _marked(self, pieces: Iterable[Piece], depth: int) -> Iterator[Piece]:
        """The pieces, with the smallest ones that vary marked. A macro that has one is replaced by its own pieces."""
        for piece in pieces:
            if piece.kind == "text" or piece.code.startswith("config") or not self._varies(piece.source):
                yield piece
            elif piece.kind == "if" and not self._varies(f"{{% {piece.code} %}}"):
                yield piece._replace(branches=tuple(tuple(self._marked(each, depth)) for each in piece.branches))
            elif (body := self._body_of(piece)) and depth < _MOST_DEPTH:
                self.varying.append(piece.source)
                yield from self._marked(body, depth + 1)
            else:
                self._names.update(re.findall(r"\{%[-+]?\s*(?:set|do)\s+(\w+)", piece.source))
                self.varying += [piece.source] * (not self._is_one_value(piece))
                yield piece._replace(varies=True)

    def _body_of(self, piece: Piece) -> tuple[Piece, ...] | None:
        is_passed_on = self._varies(f"{{{{ {piece.code.partition('(')[2]} }}}}")
        return None if piece.kind != "value" or is_passed_on else self._macros.body(piece.code)

    def _is_one_value(self, piece: Piece) -> bool:
        return piece.kind == "value" and not self._macros.used_by(piece.source)

    def _stand_in(self, piece: Piece) -> str:
        """What takes the place of a piece that varies. For one value it is a number that changes with its source."""
        if self._is_one_value(piece):
            return str(zlib.crc32(self._macros.plainly(piece.source).encode()))
        return " * " if piece.kind == "value" and _ALL_COLUMNS.match(piece.code) else " "

    @property
    def hides_variables(self) -> bool:
        return any(piece.varies and self._macros.uses_variables(piece.source) for piece in self._pieces)

    @property
    def takes_all_columns(self) -> bool:
        """Whether a macro lists the columns that the database showed it."""
        return any(piece.varies and _ALL_COLUMNS.match(piece.code) for piece in self._pieces)

    def rendered(self, relation: Callable[[str], str | None]) -> str | None:
        """Its SQL without what varies, if that needs no more than the name for each `ref`, `source` and `this`."""

        def text(piece: Piece) -> str | None:
            if piece.varies:
                return self._stand_in(piece)
            if piece.kind in ("text", "silent"):
                return piece.source * (piece.kind == "text")
            return relation(piece.code) if piece.kind == "value" and _RELATION.fullmatch(piece.code) else None

        texts = list(map(text, self._pieces))
        return None if None in texts else "".join(filter(None, texts))

    def split(self, compiled: str) -> Split | None:
        """What it was compiled to, without what varies. None if the text does not follow the template."""
        groups: list[Piece] = []
        pattern = rf"(?s)^\s*{_pattern(self._pieces, groups)}\s*$"
        try:  # RE2 takes linear time, however many values there are
            found = pc.extract_regex(pa.scalar(compiled), pattern).as_py()
        except (pa.ArrowInvalid, UnicodeError):
            return None
        if found is None:
            return None
        texts = [(piece, found[f"g{number}"]) for number, piece in enumerate(groups)]
        for_increments = (
            text
            for piece, text in texts
            if piece.varies
            and self._macros.is_for_incremental_runs(piece)
            and self._macros.uses_variables(piece.source)
        )
        sql = "".join(self._stand_in(piece) if piece.varies else text for piece, text in texts)
        return Split(sql, " ".join(for_increments).strip())


def _pattern(pieces: Iterable[Piece], groups: list[Piece] | None) -> str:
    """What some pieces can be compiled to. With `groups`, each is a group of the pattern, and is added to those."""
    patterns, follows_a_value = [], False
    for piece in pieces:
        inner = None if piece.varies else groups
        if piece.kind == "if":
            pattern = f"(?:{'|'.join(_pattern(branch, inner) for branch in piece.branches)}|)"
        elif piece.kind in ("text", "silent"):
            pattern = r"\s*" + r"\s*".join(map(re.escape, piece.source.split() * (piece.kind == "text"))) + r"\s*"
        else:
            pattern = _NAME_PATTERN if _RELATION.fullmatch(piece.code) else ".*?"
        is_open = pattern == ".*?"
        if groups is not None and (piece.varies or piece.kind != "if"):
            pattern = f"(?P<g{len(groups)}>{pattern})"
            # Where two values meet, what the first came to cannot be told from the second, and must not be lost.
            groups.append(piece._replace(varies=False) if is_open and follows_a_value else piece)
        if piece.source.strip() and piece.kind != "silent":
            follows_a_value = is_open and not piece.varies
        patterns.append(pattern)
    return "".join(patterns)
