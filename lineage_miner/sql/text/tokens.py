"""A small lexer that knows each dialect's quotes and comments, and never fails.

sqlglot's own is too slow to run on every statement, and gives up on the cut or odd text that logs hold.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from lineage_miner.dialects import Dialect


class Token(NamedTuple):
    kind: str
    """word, quoted, string, number, stage, symbol, or unclosed (a quote or comment that the text ends in)."""
    text: str
    key: str
    """What patterns compare with: a word in lower case, a symbol as it is, else nothing."""
    spaced: bool


END = Token("end", "", "", False)
OPENING = frozenset("([{")
CLOSING = frozenset(")]}")
_NESTS = OPENING | CLOSING | {"case", "end"}
CURLY_QUOTES = "\u2018\u2019"
"""ClickHouse takes them for quotes. Elsewhere the statement fails, but is logged all the same."""
STAGE_NAME = r'@(?:"[^"]*"|[\w$.%~])+'


def quoted_pattern(quote: str, backslashes: bool) -> str:
    """What stands between a pair of quotes."""
    return (
        rf"[^{quote}\\]*(?:(?:\\.|{quote}{quote})[^{quote}\\]*)*"
        if backslashes
        else (rf"[^{quote}]*(?:{quote}{quote}[^{quote}]*)*")
    )


def name_patterns(dialect: Dialect) -> list[str]:
    escapes = dialect.name in ("bigquery", "clickhouse")
    return [
        r"\[[^\]]*(?:\]\][^\]]*)*\]" if quote == "[" else quote + quoted_pattern(quote, escapes) + quote
        for quote in dialect.name_quotes
    ]


def has_dollar_quotes(dialect: Dialect) -> bool:
    """Some dialects have them only for the bodies of functions."""
    return dialect.dollar_quotes or dialect.name in ("databricks", "spark", "trino", "athena")


def has_stages(dialect: Dialect) -> bool:
    return dialect.name in ("snowflake", "ansi")


def _string_patterns(dialect: Dialect) -> Iterator[str]:
    yield f"{CURLY_QUOTES[0]}[^{CURLY_QUOTES[1]}]*{CURLY_QUOTES[1]}"
    if dialect.name == "bigquery":
        yield from (rf"[rRbB]{{0,2}}{q * 3}(?:\\.|[^\\])*?{q * 3}" for q in "'\"")
        yield from (rf"[rRbB]{{0,2}}{q}(?!{q}{q})[^{q}\\]*(?:\\.[^{q}\\]*)*{q}" for q in "'\"")
        return
    if dialect.name in ("spark", "databricks"):
        yield from (rf"[rR]{q}[^{q}]*{q}" for q in "'\"")
    yield rf"[eE]'{quoted_pattern(chr(39), True)}'(?!')"
    for q in dialect.string_quotes:
        yield rf"(?:[nNxXbB]|[uU]&|_[a-z0-9]+)?{q}{quoted_pattern(q, dialect.backslash_escapes)}{q}(?!{q})"
    if has_dollar_quotes(dialect):
        yield r"\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$"


@cache
def _lexer(dialect: Dialect) -> re.Pattern[str]:
    comments = [r"--(?=\s|$)" if (m, dialect.name) == ("--", "mysql") else re.escape(m) for m in dialect.line_comments]
    unclosed = [re.escape(quote) for quote in dialect.string_quotes + dialect.name_quotes]
    unclosed += [CURLY_QUOTES[0]] if dialect.name == "bigquery" else [CURLY_QUOTES[0], "[eE]'"]
    if has_dollar_quotes(dialect):
        unclosed.append(r"\$(?:[^\W\d]\w*)?\$")
    word = {
        "bigquery": r"[^\W\d]\w{0,62}(?:-\w{1,62}){1,15}(?=\.[^\W\d]|\.`)|@{0,2}\w+",  # my-project-1.d.t
        "tsql": r"[@#$]{0,2}\w[\w$#@]*",
        "redshift": r"[#$]?\w[\w$]*",
        "mysql": r"@{0,2}\w[\w$]*",
    }.get(dialect.name, r"\$?\w[\w$]*")
    suffix = r"(?:[lLsSyYdDfF]|[bB][dD])?" if dialect.name in ("spark", "databricks") else ""
    money = r"\$?" if dialect.name == "tsql" else ""
    digits = r"\d+(?:_\d+)*"
    decimal = rf"(?:{money}{digits}(?:\.(?:{digits})?)?|(?<![\w)\]`\"])\.{digits})(?:[eE][-+]?\d+)?{suffix}"
    kinds = {
        "comment": rf"(?:{'|'.join(comments)})[^\n\r]*",
        "block": r"/\*",
        "string": "|".join(_string_patterns(dialect)),
        "quoted": "|".join(name_patterns(dialect)),
        "number": rf"(?:0[xX][\da-fA-F_]+|0[bBoO][0-7_]+|{decimal})(?!\w)",
        "unclosed": rf"(?:{'|'.join(unclosed)}).*",
        "word": word,
        "stage": rf"{STAGE_NAME}(?:/(?!\*\s)[^\s,;()'\"]*)?" if has_stages(dialect) else "(?!)",
        "symbol": r"::|:=|=>|->>?|\|[|>]|<=>|[<>!]=|<>|\S",
    }
    # Most tokens could be nothing else, and so need not be tried against all the other kinds.
    kinds = {"plain_word": r"[a-zA-Z][a-zA-Z0-9_]*(?=[\s,.()])", "plain_symbol": r"[(),]", **kinds}
    return re.compile(r"\s*(?:" + "|".join(f"(?P<{kind}>{body})" for kind, body in kinds.items()) + r"|\Z)", re.DOTALL)


_KINDS = {"plain_word": "word", "plain_symbol": "symbol"}
_COMMENT_MARK = re.compile(r"/\*|\*/")
_MYSQL_LIVE_COMMENT = re.compile(r"/\*!\d*(.*)\*/", re.DOTALL)


def _comment_end(text: str, start: int, nested: bool) -> int | None:
    if not nested:
        return end + 2 if (end := text.find("*/", start + 2)) >= 0 else None
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    return None


def tokenize(text: str, dialect: Dialect) -> list[Token]:
    """The tokens of a text, without its comments."""
    tokens: list[Token] = []
    match_at = _lexer(dialect).match
    at = token_end = 0
    while (found := match_at(text, at)) and (kind := found.lastgroup):
        start, at = found.span(kind)
        kind = _KINDS.get(kind, kind)
        if kind == "block":
            if (end := _comment_end(text, start, dialect.nested_comments)) is None:
                return [*tokens, Token("unclosed", text[start:], "", True)]
            at = end
            if dialect.name == "mysql" and (live := _MYSQL_LIVE_COMMENT.match(text, start, end)):
                tokens += tokenize(" " + live[1], dialect)
                if tokens and tokens[-1].kind == "unclosed":
                    break
        elif kind != "comment":
            spelling = text[start:at]
            key = spelling.lower() if kind == "word" else spelling if kind == "symbol" else ""
            tokens.append(tuple.__new__(Token, (kind, spelling, key, start > token_end)))
            token_end = at
    return tokens


def render(tokens: Iterable[Token]) -> str:
    return "".join([" " + token.text if token.spaced else token.text for token in tokens]).lstrip()


def word(text: str) -> Token:
    return Token("word" if text[0].isalpha() else "symbol", text, text.lower(), True)


def words(text: str) -> list[Token]:
    return [word(part) for part in text.split()]


_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_ESCAPE = r"\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|[0-3][0-7]{2}|.)"


def _unescaped(escape: str, dialect: Dialect) -> str:
    """A backslash and what follows it, or a doubled quote."""
    body = escape[1:]
    if len(body) > 1 and dialect.name != "mysql":
        code = int(body, 8) if body.isdigit() else int(body[1:], 16)
        return "\ufffd" if 0xD800 <= code <= 0xDFFF else chr(code)
    if dialect.name == "clickhouse" and body not in "ntr\\'\"`":  # so that patterns need no doubling
        return escape
    return _ESCAPES.get(body, body)


def string_value(token: Token, dialect: Dialect) -> str:
    """What a string literal holds."""
    text = token.text
    if text[0] == "$":
        width = text.index("$", 1) + 1
        return text[width:-width]
    if text[0] == CURLY_QUOTES[0]:
        return text[1:-1]
    quote = text[-1]
    prefix, _, _ = text.partition(quote)
    width = 3 if dialect.name == "bigquery" and text.startswith(quote * 3, len(prefix)) else 1
    body = text[len(prefix) + width : -width]
    if prefix.lower() in ("r", "rb", "br"):
        return body
    if dialect.backslash_escapes or prefix.lower() == "e":
        doubled = "" if width == 3 else f"|{quote}{quote}"
        return re.sub(_ESCAPE + doubled, lambda escape: _unescaped(escape[0], dialect), body, flags=re.DOTALL)
    return body.replace(quote * 2, quote)


def string_token(value: str, dialect: Dialect, spaced: bool = True) -> Token:
    body = value.replace("\\", "\\\\").replace("'", "\\'") if dialect.backslash_escapes else value.replace("'", "''")
    return Token("string", f"'{body}'", "", spaced)


def unquoted(token: Token) -> str:
    """The name that a word or a quoted identifier spells."""
    if token.kind != "quoted":
        return token.text
    return token.text[1:-1].replace(token.text[-1] * 2, token.text[-1])


def key_at(tokens: Sequence[Token], index: int) -> str:
    return tokens[index].key if 0 <= index < len(tokens) else ""


def end_of_bracket(tokens: list[Token], index: int) -> int:
    while index < len(tokens) and tokens[index].key not in CLOSING:
        index = closing(tokens, index) + 1 if tokens[index].key in OPENING else index + 1
    return index


def top_level(tokens: Sequence[Token], start: int = 0) -> Iterator[int]:
    """The indexes of the tokens outside all brackets and CASE expressions, the outermost brackets included."""
    depth = cases = 0
    for index in range(start, len(tokens)):
        key = tokens[index].key
        if key not in _NESTS:
            if depth <= 0 and not cases:
                yield index
            continue
        depth -= key in CLOSING
        if depth <= 0:
            is_keyword = key_at(tokens, index - 1) not in (".", "end")
            if key == "end" and cases and is_keyword:
                cases -= 1
            elif key == "case" and is_keyword:
                cases += 1
            elif not cases:
                yield index
        depth += key in OPENING


def find(tokens: Sequence[Token], *phrases: str, start: int = 0) -> int | None:
    """Where the first of some phrases begins at the top level."""
    wanted = [phrase.split() for phrase in phrases]
    first_words = {keys[0] for keys in wanted}
    for index in top_level(tokens, start):
        if tokens[index].key in first_words and key_at(tokens, index - 1) != ".":
            following = [token.key for token in tokens[index : index + 6]]
            if any(following[: len(keys)] == keys for keys in wanted):
                return index
    return None


def closing(tokens: Sequence[Token], opening: int) -> int:
    """The index of the bracket that closes the one given, or the length if none does."""
    depth = 0
    for index in range(opening, len(tokens)):
        depth += (tokens[index].key in OPENING) - (tokens[index].key in CLOSING)
        if depth == 0:
            return index
    return len(tokens)


def listed(entries: Iterable[list[Token]]) -> list[Token]:
    """Entries with commas between them."""
    return [token for entry in entries for token in (word(","), *entry)][1:]


def inside_out(tokens: list[Token], rewrite: Callable[[list[Token]], list[Token]]) -> list[Token]:
    """Rewrite what each pair of round brackets holds, the innermost first, and then the whole."""
    result: list[Token] = []
    starts: list[int] = []
    for token in tokens:
        if token.key == ")" and starts:
            start = starts.pop()
            result[start:] = rewrite(result[start:])
        result.append(token)
        if token.key == "(":
            starts.append(len(result))
    return rewrite(result)


def split(tokens: list[Token], separator: str) -> list[list[Token]]:
    """The non-empty runs between top-level separators."""
    cuts = [-1, *(index for index in top_level(tokens) if tokens[index].key == separator), len(tokens)]
    return [tokens[cuts[n] + 1 : cuts[n + 1]] for n in range(len(cuts) - 1) if cuts[n + 1] > cuts[n] + 1]
