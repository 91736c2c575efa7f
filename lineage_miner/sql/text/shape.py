"""A statement without its comments and without the literals that cannot change its lineage."""

from __future__ import annotations

from lineage_miner.dialects import Dialect
from lineage_miner.model import NotUnderstoodError, Reason
from lineage_miner.sql.text.literals import Bracket, Role, is_structural_number, string_role, without_credentials
from lineage_miner.sql.text.tokens import (
    CLOSING,
    OPENING,
    Token,
    closing,
    key_at,
    render,
    string_token,
    string_value,
    tokenize,
)

MAX_TEXT_LENGTH = 16 * 1024 * 1024
MAX_DEPTH = 256
MAX_QUOTING_DEPTH = 4
MASKED_STRING = "'?'"

_NEW_STATEMENT_AFTER = frozenset("; begin then else loop do".split())
_VERBS = frozenset(
    "set use copy unload load export bulk create alter do exec execute grant revoke comment put get".split()
)
_ENDS_ORDERING = frozenset("select from where having limit offset union qualify values set fetch rows range".split())
_ORDERING_BEFORE_BY = frozenset("group order sort cluster distribute".split())
# Secrets in these may be unquoted, and none of them moves data: only their first words are kept.
_SECRET_OBJECTS = frozenset(
    "user role login group secret server credential connection integration subscription named master".split()
)
_SECRET_WORDS = frozenset("password identified secret credentials token".split())


def shape(text: str, dialect: Dialect, quoting_depth: int = 0) -> str:
    """
    >>> from lineage_miner.dialects import DIALECTS
    >>> shape("select a /* why */ from t where b in (1, 2, 3) and c = 'x' group by 1;", DIALECTS["postgres"])
    "select a from t where b in (?) and c = '?' group by 1"
    """
    if len(text) > MAX_TEXT_LENGTH:
        raise NotUnderstoodError(Reason.TOO_COMPLEX, f"longer than {MAX_TEXT_LENGTH:,} characters")
    if quoting_depth > MAX_QUOTING_DEPTH:
        raise NotUnderstoodError(Reason.TOO_COMPLEX, f"SQL quoted more than {MAX_QUOTING_DEPTH} deep")
    tokens = _without_inline_data(tokenize(text, dialect), dialect)
    if tokens and tokens[-1].kind == "unclosed":
        raise NotUnderstoodError(Reason.TRUNCATED, "the text ends inside a quote or comment")
    while tokens and tokens[-1].key == ";":
        tokens.pop()
    return render(_collapse_lists(_mask(tokens, dialect, quoting_depth)))


def _without_inline_data(tokens: list[Token], dialect: Dialect) -> list[Token]:
    """Rows that follow `INSERT ... FORMAT CSV` or `COPY ... FROM stdin;` are data, though nothing quotes them."""
    verb = key_at(tokens, 0)
    if verb == "copy" or (verb == "insert" and dialect.name == "clickhouse"):
        for index, token in enumerate(tokens):
            if verb == "insert" and token.key == "format" and key_at(tokens, index + 1)[:1].isalpha():
                return tokens[: index + 2]
            if verb == "copy" and token.key == "stdin" and key_at(tokens, index - 1) == "from":
                return tokens[: index + 1]
    return tokens


def _mask(tokens: list[Token], dialect: Dialect, quoting_depth: int) -> list[Token]:
    masked: list[Token] = []
    bracket, depth, head, skipping = Bracket(), 0, 0, False
    for index, token in enumerate(tokens):
        key, before = token.key, key_at(tokens, index - 1)
        if before == ";" or (key in _VERBS and not depth and _starts_statement(tokens, index, dialect)):
            head, skipping = index, False
        if index == head + 2 and tokens[head].key in ("create", "alter") and before in _SECRET_OBJECTS:
            skipping = True
        if skipping and key != ";":
            continue
        if token.kind == "string":
            if not masked or masked[-1].kind != "string" or tokens[head].key == "copy":  # adjacent strings are one
                masked.append(_mask_string(tokens, index, bracket, head, dialect, quoting_depth))
            continue
        if token.kind == "number" and not (bracket.pivot_list or is_structural_number(tokens, index, bracket)):
            token = Token("number", "?", "", token.spaced)
        elif token.kind == "stage":
            token = token._replace(text=token.text.partition("/")[0])
        elif key == "?":
            token = token._replace(text="??") if _is_json_operator(tokens, index) else Token("number", "?", "", True)
        elif key in OPENING:
            bracket, depth = _open(tokens, index, bracket), depth + 1
            if depth > MAX_DEPTH:
                raise NotUnderstoodError(Reason.TOO_COMPLEX, f"nested more than {MAX_DEPTH} deep")
        elif key in CLOSING and bracket.parent is not None:
            bracket, depth = bracket.parent, depth - 1
        elif key == ",":
            bracket.argument += 1
        elif key == "by" and before in _ORDERING_BEFORE_BY:
            bracket.ordering = True
        elif key in _ENDS_ORDERING or key == ";":
            bracket.ordering = False
            bracket.pivot_list = False
        elif token.kind == "quoted" and _is_secret(tokens, index, head):
            token = Token("string", MASKED_STRING, "", token.spaced)
        masked.append(token)
    return masked


def _starts_statement(tokens: list[Token], index: int, dialect: Dialect) -> bool:
    # T-SQL needs nothing between statements.
    return key_at(tokens, index - 1) in _NEW_STATEMENT_AFTER or (dialect.name == "tsql" and tokens[index].key != "set")


def _is_secret(tokens: list[Token], index: int, head: int) -> bool:
    """Options of stages, connections and loads take double-quoted values in some warehouses."""
    option = key_at(tokens, index - 2) if key_at(tokens, index - 1) == "=" else ""
    is_secret_option = any(part in _SECRET_WORDS or part == "key" for part in option.split("_"))
    is_query = any(token.key == "select" for token in tokens[head : min(index, head + 50)])
    return is_secret_option and tokens[head].key in ("create", "alter", "copy") and not is_query


def _is_json_operator(tokens: list[Token], index: int) -> bool:
    """PostgreSQL's `doc ? 'key'`, as opposed to a parameter."""
    after = tokens[index + 1 : index + 2]
    return bool(after) and (after[0].kind == "string" or after[0].key[:1] == "$" or after[0].key in ("|", "&"))


def _open(tokens: list[Token], index: int, parent: Bracket) -> Bracket:
    opener = key_at(tokens, index - 1)
    if opener == "=":
        opener = key_at(tokens, index - 2)
    return Bracket(
        opener,
        parent,
        ordering=parent.ordering and opener in ("by", "rollup", "cube", "sets", ",", "("),
        pivot_list=(opener == "in" and parent.opener == "pivot") or (parent.pivot_list and opener in (",", "(")),
    )


def _mask_string(
    tokens: list[Token], index: int, bracket: Bracket, head: int, dialect: Dialect, quoting_depth: int
) -> Token:
    token = tokens[index]
    role = string_role(tokens, index, bracket, head, dialect)
    if role is Role.DATA:
        return Token("string", MASKED_STRING, "", token.spaced or token.text[0] != "'")
    value = string_value(token, dialect)
    if role is Role.CODE:
        while index + 1 < len(tokens) and tokens[index + 1].kind == "string":
            index += 1
            value += string_value(tokens[index], dialect)
        value = shape(value, dialect, quoting_depth + 1)
    return string_token(without_credentials(value) if role is Role.LOCATION else value, dialect)


_PLAIN_VALUES = frozenset(", - + null true false default ::".split())


def _is_constant(tokens: list[Token]) -> bool:
    return all(
        token.text in ("?", MASKED_STRING)
        or token.key in _PLAIN_VALUES
        or (token.key[:1] == "$" and token.key[1:].isdigit())
        for token in tokens
    )


def _collapse_lists(tokens: list[Token]) -> list[Token]:
    """Lists of constants, and rows of them, differ in length from run to run: one of each stands for all."""
    kept: list[Token] = []
    index = 0
    while index < len(tokens):
        token, before = tokens[index], key_at(tokens, index - 1)
        if token.key == "(" and before == "values":
            rows, index = _distinct_rows(tokens, index)
            kept += rows
            continue
        if (token.key, before) in (("(", "in"), ("[", "array")):
            end = closing(tokens, index)
            if index + 1 < end < len(tokens) and _is_constant(tokens[index + 1 : end]):
                kept += [token, Token("number", "?", "", False), tokens[end]._replace(spaced=False)]
                index = end + 1
                continue
        kept.append(token)
        index += 1
    return kept


def _distinct_rows(tokens: list[Token], index: int) -> tuple[list[Token], int]:
    rows: list[Token] = []
    seen: set[str] = set()
    separator: list[Token] = []
    while True:
        end = closing(tokens, index)
        row = tokens[index : end + 1]
        spelling = "constants" if _is_constant(row[1:-1]) else render(row)
        if spelling not in seen:
            seen.add(spelling)
            rows += separator + row
        if (key_at(tokens, end + 1), key_at(tokens, end + 2)) != (",", "("):
            return rows, end + 1
        separator, index = [tokens[end + 1]], end + 2
