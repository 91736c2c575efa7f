"""Statements that a text spells in several literals, as in `EXECUTE 'insert into t ' || 'select * from s'`."""

from __future__ import annotations

from lineage_miner.dialects import Dialect
from lineage_miner.sql.text.literals import holds_statement
from lineage_miner.sql.text.tokens import Token, key_at, string_token, string_value

_RUNS = frozenset("immediate execute exec".split())
_ASSIGNS = frozenset("= := default".split())
_BEFORE_CODE = _RUNS | _ASSIGNS | {"("}


def with_whole_statements(tokens: list[Token], dialect: Dialect) -> list[Token]:
    """The pieces become one string, which is then judged as if it had been written so."""
    result: list[Token] = []
    done = 0
    for start in [index for index, token in enumerate(tokens) if token.kind == "string" or token.key == "concat"]:
        if start > done and tokens[start - 1].key in _BEFORE_CODE and _may_be_code(tokens, start):
            pieces, end = _pieces(tokens, start, dialect)
            if len(pieces) > 1:
                whole = "".join(string_value(piece, dialect) for piece in pieces)
                result += [*tokens[done:start], string_token(whole, dialect)]
                done = end
    return result + tokens[done:]


def _may_be_code(tokens: list[Token], start: int) -> bool:
    before = tokens[start - 1].key
    if before not in _ASSIGNS:
        return key_at(tokens, start - 1 - (before == "(")) in _RUNS
    first = start + 2 * (key_at(tokens, start) == "concat")
    return first < len(tokens) and tokens[first].kind == "string" and holds_statement(tokens[first])


def _pieces(tokens: list[Token], start: int, dialect: Dialect) -> tuple[list[Token], int]:
    """The strings that are joined from here on, and the index after them."""
    if (key_at(tokens, start), key_at(tokens, start + 1)) == ("concat", "("):
        pieces, end = _strings(tokens, start + 2, ",")
        return (pieces, end + 1) if key_at(tokens, end) == ")" else ([], start)
    return _strings(tokens, start, {"tsql": "+", "mysql": None}.get(dialect.name, "||"))


def _strings(tokens: list[Token], start: int, separator: str | None) -> tuple[list[Token], int]:
    pieces, end = [], start
    while start < len(tokens) and tokens[start].kind == "string":
        pieces.append(tokens[start])
        end = start + 1
        start = end + (key_at(tokens, end) == separator)
    return pieces, end
