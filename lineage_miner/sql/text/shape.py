"""A statement without its comments and without the literals that cannot change its lineage."""

from __future__ import annotations

import re

from msgspec.structs import replace

from lineage_miner.dialects import Dialect
from lineage_miner.model import NotUnderstoodError, Reason
from lineage_miner.sql.text.constants import with_spelt_names
from lineage_miner.sql.text.lexicon import STAGE_NAME
from lineage_miner.sql.text.lists import with_short_lists
from lineage_miner.sql.text.literals import (
    NEW_STATEMENT_AFTER,
    Bracket,
    Role,
    Statement,
    is_structural_number,
    string_role,
    without_credentials,
)
from lineage_miner.sql.text.pieces import with_whole_statements
from lineage_miner.sql.text.tokens import (
    CLOSING,
    MASKED_STRING,
    OPENING,
    Token,
    key_at,
    render,
    string_token,
    string_value,
    tokenize,
)

MAX_TEXT_LENGTH = 16 * 1024 * 1024
MAX_DEPTH = 256
"""Of brackets and CASE expressions together."""
MAX_QUOTING_DEPTH = 4

_MASKED = Token("string", MASKED_STRING, "", True)
_VERBS = frozenset("set use copy unload load export bulk create alter do exec execute grant revoke".split())
_DML = frozenset("select insert update delete merge".split())
# T-SQL needs nothing between statements. All but GO are reserved there.
_BATCH_VERBS = _DML | frozenset(
    "set use bulk create alter exec execute grant revoke drop truncate declare if while begin commit rollback print "
    "return fetch open close go".split()
)
_STARTS_BODY = _DML | {"return", "begin"}
_ENDS_ORDERING = frozenset("select from where having limit offset union qualify values set fetch rows range".split())
_ORDERING_BEFORE_BY = frozenset("group order sort cluster distribute".split())
_FOLLOWED = OPENING | CLOSING | _ENDS_ORDERING | _STARTS_BODY | {",", "|>", ";", "case", "end", "by", "declare"}
# Secrets in these may be unquoted, and none of them moves data: only their first words are kept.
_SECRET_OBJECTS = frozenset(
    "user role login group secret server credential connection integration subscription named master system".split()
)
_FILE_COMMANDS = frozenset("put get add list ls remove rm".split())
_SECRET_WORDS = frozenset("password pwd secret credential credentials token key".split())
_SETS_BARE_VALUES = frozenset("ansi athena clickhouse databricks postgres redshift spark trino".split())
_READ_SETTINGS = frozenset("search_path autocommit var variable".split())
_BEFORE_PARAMETER = frozenset(
    "select distinct where prewhere having on and or not in like ilike between case when then else by limit offset "
    "interval top sample from with values".split()
)
_INLINE_FORMAT = re.compile(
    r"csv|tsv|tskv|tabsep|json|values|native|rowbinary|parquet|avro|arrow|orc|raw|lineas|custom"
)
_STAGE_NAME = re.compile(STAGE_NAME)
# Any other word or symbol is kept unseen, unless it follows one of the second set. A test holds these complete.
_NOTABLE = _FOLLOWED | _VERBS | _BATCH_VERBS | _SECRET_OBJECTS | _FILE_COMMANDS | {"", "?", "=", "to", "as", "stdin"}
_BEFORE_NOTABLE = frozenset("; ->> = as format identified".split())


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
    tokens = with_spelt_names(with_whole_statements(tokenize(text, dialect), dialect), dialect)
    tokens = _Masker(tokens, dialect, quoting_depth).masked()
    while tokens and tokens[-1].key == ";":
        tokens.pop()
    return render(with_short_lists(tokens, dialect))


class _Masker:
    def __init__(self, tokens: list[Token], dialect: Dialect, quoting_depth: int) -> None:
        self.tokens, self.dialect, self.quoting_depth = tokens, dialect, quoting_depth
        self.statement = Statement(tokens, 0, dialect)
        self.bracket = Bracket()
        self.depth = self.cases = 0
        self.in_script = False
        self.kept: list[Token] = []

    def masked(self) -> list[Token]:
        tokens, kept = self.tokens, self.kept
        before, skipping = "", False
        separators = (";", "->>") if self.dialect.name == "snowflake" else (";",)
        before_notable = _BEFORE_NOTABLE | {","} if self.dialect.name == "tsql" else _BEFORE_NOTABLE
        for index, token in enumerate(tokens):
            key = token.key
            if key not in _NOTABLE and before not in before_notable and not skipping:
                kept.append(token)
                before = key
                continue
            if token.kind == "unclosed":
                raise NotUnderstoodError(Reason.TRUNCATED, "the text ends inside a quote or comment")
            if before in separators or (not self.depth and self._starts_statement(index, key, before)):
                self.statement, skipping = Statement(tokens, index, self.dialect), False
                self.bracket.ordering = self.bracket.selects = False
            if not skipping or key in separators:
                kept.append(self._mask(index, token, before))
                if self.statement.verb != "select" and key:
                    if self._is_last_of_text(index, key, before):
                        break
                    skipping = key not in separators and self._is_last_of_statement(index, key, before)
                    if skipping and key in ("=", "to"):
                        kept.append(_MASKED)
                elif token.kind == "string" and self._continues_string(index):
                    kept.pop()
            before = key
        return kept

    def _starts_statement(self, index: int, key: str, before: str) -> bool:
        if self.dialect.name != "tsql":
            is_piped = (before, key, key_at(self.tokens, index + 1)) == ("as", "copy", "into")
            is_prepared = self.statement.verb == "prepare" and index == self.statement.start + 3
            return key in _VERBS and (before in NEW_STATEMENT_AFTER or is_piped or is_prepared)
        return (
            key in _BATCH_VERBS
            and before not in (".", "bulk")
            and (key != "go" or key_at(self.tokens, index + 1) != "from")
        )

    def _continues_string(self, index: int) -> bool:
        """Adjacent strings are one, except among the options of COPY."""
        return index > 0 and self.tokens[index - 1].kind == "string" and self.statement.verb != "copy"

    def _mask(self, index: int, token: Token, before: str) -> Token:
        kind, key = token.kind, token.key
        if kind == "string":
            return _MASKED if self._continues_string(index) else self._mask_string(index)
        if kind == "number":
            stays = self.bracket.pivot_list or is_structural_number(index, self.bracket, self.statement)
            return token if stays else Token("number", "?", "", token.spaced)
        if kind == "stage":
            return replace(token, text=_stage_name(token.text))
        if key == "?":  # a parameter, unless it is PostgreSQL's `doc ? 'key'` or a like operator
            return replace(token, text="??") if self._is_operator(index) else Token("number", "?", "", True)
        if kind != "symbol" and before in ("=", ",") and self._is_bare_value(index, before):
            return _MASKED
        if kind == "quoted" and "://" in token.text:  # delta.`s3://...`
            return replace(token, text=token.text[0] + without_credentials(token.text[1:-1]) + token.text[-1])
        if key in _FOLLOWED or before == "as":
            self._follow(index, key, before)
        return token

    def _follow(self, index: int, key: str, before: str) -> None:
        """Keep track of the brackets and clauses."""
        bracket = self.bracket
        if key in OPENING:
            self.bracket = self._opened(index)
            self.depth += 1
        elif key in CLOSING and bracket.parent is not None:
            self.bracket = bracket.parent
            self.bracket.last_closed = bracket.opener
            self.depth -= 1
        elif key == ",":
            bracket.argument += 1
        elif key == "|>":
            bracket.ordering = False
        elif key == ";":
            self.cases, bracket.ordering, bracket.pivot_list = 0, False, False
        elif before == ".":
            return
        elif key == "case":
            self.cases += before != "end"
        elif key == "end":
            self.cases = max(self.cases - 1, 0)
        elif key == "by":
            bracket.ordering = before in _ORDERING_BEFORE_BY
        elif key in _ENDS_ORDERING and before not in ("by", ",", "distinct"):
            bracket.ordering = bracket.pivot_list = False
        if self.depth + self.cases > MAX_DEPTH:
            raise NotUnderstoodError(Reason.TOO_COMPLEX, f"nested more than {MAX_DEPTH} deep")
        bracket.selects |= key == "select"
        self.statement.has_body |= key in _STARTS_BODY or (
            before == "as" and key not in ("owner", "caller", "procedure")
        )
        self.in_script |= key in ("begin", "declare")

    def _opened(self, index: int) -> Bracket:
        parent, opener, earlier = self.bracket, key_at(self.tokens, index - 1), key_at(self.tokens, index - 2)
        if (earlier, opener) == ("uris", "="):
            opener = earlier
        in_keys = parent.ordering and opener in ("by", "rollup", "cube", "sets", ",", "(")
        return Bracket(
            opener,
            parent,
            ordering=in_keys or (earlier, opener) == ("distinct", "on"),
            pivot_list=(opener == "in" and parent.opener == "pivot") or (parent.pivot_list and opener in (",", "(")),
        )

    def _mask_string(self, index: int) -> Token:
        tokens, dialect = self.tokens, self.dialect
        token = tokens[index]
        role = string_role(index, self.bracket, self.statement)
        if role is Role.DATA:
            return Token("string", MASKED_STRING, "", token.spaced or token.text[0] != "'")
        end = index + 1
        while end < len(tokens) and tokens[end].kind == "string" and self._continues_string(end):
            end += 1
        if key_at(tokens, end) in ("||", "+"):
            return _MASKED
        value = "".join(string_value(part, dialect) for part in tokens[index:end])
        if role is Role.CODE:
            value = shape(value, dialect, self.quoting_depth + 1)
        elif role is Role.LOCATION:
            value = _stage_name(value) if value.startswith("@") else without_credentials(value)
        elif "://" in value:  # IDENTIFIER('delta.`s3://...`')
            value = "`".join(map(without_credentials, value.split("`")))
        return string_token(value, dialect)

    def _is_operator(self, index: int) -> bool:
        after, before = self.tokens[index + 1 : index + 2], self.tokens[index - 1]
        follows_value = index > 0 and (before.key in CLOSING or before.kind != "symbol")
        follows_value = follows_value and before.key not in _BEFORE_PARAMETER
        if follows_value and (self.dialect.name == "clickhouse" or key_at(after, 0) == "::"):  # a ? b : c, and a?::int
            return self.dialect.name in ("clickhouse", "databricks", "spark")
        return bool(after) and (after[0].kind == "string" or after[0].key[:1] == "$" or after[0].key in ("|", "&"))

    def _is_bare_value(self, index: int, before: str) -> bool:
        """Options, and the arguments of T-SQL's EXEC, take strings that look like names."""
        statement, token = self.statement, self.tokens[index]
        if statement.verb in ("exec", "execute") and self.dialect.name == "tsql":
            is_procedure = index == statement.start + 3 and before == "="  # EXEC @result = p
            return not (is_procedure or self.depth or token.key[:1] == "@" or statement.renames)
        if before != "=" or statement.verb not in ("create", "alter", "copy") or statement.has_body:
            return False
        return token.kind == "quoted" or not _SECRET_WORDS.isdisjoint(key_at(self.tokens, index - 2).split("_"))

    def _is_last_of_statement(self, index: int, key: str, before: str) -> bool:
        """Whether the rest of the statement moves no data and may hold secrets that nothing quotes."""
        statement = self.statement
        if before == "identified" and key in ("by", "with", "via"):
            return statement.verb in ("create", "alter", "grant") and not statement.has_body
        if statement.verb in ("create", "alter"):
            return key in _SECRET_OBJECTS and index == statement.kind_index
        if statement.verb == "set" and key in ("=", "to") and self.dialect.name in _SETS_BARE_VALUES:
            setting = key_at(self.tokens, statement.setting_index)
            may_be_variable = self.in_script and self.dialect.name in ("ansi", "databricks", "spark")
            is_variable = may_be_variable and setting not in ("spark", "fs", "hive")
            return not (is_variable or setting in _READ_SETTINGS or setting[:1] in ("@", ""))
        return index == statement.start and key in _FILE_COMMANDS and not self.in_script

    def _is_last_of_text(self, index: int, key: str, before: str) -> bool:
        """Whether what follows is not SQL, though nothing quotes it: rows of data, or code in another language."""
        statement, tokens = self.statement, self.tokens
        if self.depth:
            return False
        if statement.verb == "copy":
            ends = (before, key) == ("from", "stdin")
        elif statement.verb == "insert":
            ends = before == "format" and self.dialect.name == "clickhouse" and self._is_format(index)
        else:
            is_unquoted = key == "as" and index + 1 < len(tokens) and tokens[index + 1].key[:1] == "$"
            if ends := is_unquoted and statement.is_routine and not statement.is_in_sql:
                self.kept.append(_MASKED)
        if ends and any(self._may_resume(later) for later in range(index + 1, len(tokens))):
            raise NotUnderstoodError(Reason.UNSUPPORTED, "statements that follow inline data or code")
        return ends

    def _is_format(self, index: int) -> bool:
        """FORMAT is also a good name for a column or a table."""
        token = self.tokens[index]
        if token.kind != "word" or key_at(self.tokens, index - 2) in ("into", "table", "select", "from", ".", ","):
            return False
        return not self.bracket.selects or bool(_INLINE_FORMAT.match(token.key))

    def _may_resume(self, index: int) -> bool:
        before, key = self.tokens[index - 1].key, self.tokens[index].key
        follows_end = before == ";" or (key_at(self.tokens, index - 2), before) == ("\\", ".")
        return follows_end and (key in _DML or key in _VERBS or key in ("with", "drop", "truncate", "call", "rollback"))


def _stage_name(written: str) -> str:
    """A stage is named without its path."""
    return name[0] if (name := _STAGE_NAME.match(written)) else "@"
