"""Which literals decide lineage, and so stay in a shape. Judged by their surroundings alone, never by value."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum, auto

from lineage_miner.dialects import Dialect
from lineage_miner.sql.text.tokens import END, Token, key_at


class Role(Enum):
    DATA = auto()
    NAME = auto()
    LOCATION = auto()
    CODE = auto()


@dataclass
class Bracket:
    """The statement itself, or a pair of brackets within it."""

    opener: str = ""
    """The word before the bracket, or the statement's first word."""
    parent: Bracket | None = None
    argument: int = 0
    ordering: bool = False
    """Whether a GROUP BY or ORDER BY list is being read."""
    pivot_list: bool = False


LOCATION_FUNCTIONS = frozenset(
    "read_files cloud_files read_parquet read_csv s3 gcs url file hdfs deltalake iceberg".split()
)
_NAME_FUNCTIONS = {  # how many leading arguments are names
    "identifier": 1, "table": 1, "columns": 1, "except": 1, "to_table": 1, "table_changes": 1,
    "dictget": 2, "dictgetordefault": 2, "dictgetornull": 2, "dicthas": 1, "joinget": 2,
}  # fmt: skip
_BEFORE_LOCATION = frozenset("inpath infile outfile dumpfile directory bulk".split())
_MOVERS = frozenset("copy unload bulk".split())
_CODE_ARGUMENTS = frozenset("unload exec execute immediate to_query".split())
_AFTER_ORDINAL = frozenset(
    ", ) ; asc desc nulls limit offset fetch having order qualify window union except intersect minus with on for "
    "into sort distribute cluster settings format returning option when end insert select update delete create".split()
)
_CREDENTIALS_IN_URI = re.compile(r"(?<=://)[^/@]*:[^@]*@|[?;].*", re.DOTALL)


def without_credentials(location: str) -> str:
    """
    >>> without_credentials("s3://key:secret@bucket/path?signature=abc")
    's3://bucket/path'
    """
    return _CREDENTIALS_IN_URI.sub("", location)


def is_structural_number(tokens: list[Token], index: int, bracket: Bracket) -> bool:
    before, after = key_at(tokens, index - 1), tokens[index + 1] if index + 1 < len(tokens) else END
    if (before == "." and not tokens[index].spaced) or (before, bracket.opener) == ("(", "stack"):  # t.1, stack(2, ...)
        return True
    if before == "=" and key_at(tokens, index - 2) in ("autocommit", "@@autocommit"):
        return True
    return bracket.ordering and before in ("by", ",", "(") and (after is END or after.key in _AFTER_ORDINAL)


def string_role(tokens: list[Token], index: int, bracket: Bracket, head: int, dialect: Dialect) -> Role:
    """The role of the string at `index`, in the statement that starts at `head`."""
    before, after = key_at(tokens, index - 1), key_at(tokens, index + 1)
    if after in ("||", "+") or before in ("||", "+"):
        return Role.DATA
    if _is_code(tokens, index, bracket, head, dialect):
        return Role.CODE
    if _is_location(tokens, index, bracket, head):
        return Role.LOCATION
    if bracket.pivot_list or _is_name(tokens, index, bracket, head, dialect):
        return Role.NAME
    return Role.DATA


def _is_code(tokens: list[Token], index: int, bracket: Bracket, head: int, dialect: Dialect) -> bool:
    before, verb = key_at(tokens, index - 1), tokens[head].key
    if before in ("immediate", "execute", "do", "sp_executesql") or (verb == "do" and bracket.parent is None):
        return True
    if before == "(" and bracket.opener in _CODE_ARGUMENTS:
        return True
    if before == "=" and key_at(tokens, index - 2) in ("@stmt", "@statement"):
        return True
    if before == "from" and key_at(tokens, index - 3) == "prepare":
        return True
    if before != "as" or verb not in ("create", "with") or dialect.name == "tsql":
        return False
    header = [token.key for token in tokens[head : min(index, head + 500)] + tokens[index : index + 12]]
    language = header[header.index("language") + 1 :][:1] if "language" in header else ["sql"]
    return bool({"procedure", "function"} & set(header[:6])) and language in (["sql"], ["plpgsql"])


def _is_location(tokens: list[Token], index: int, bracket: Bracket, head: int) -> bool:
    before = key_at(tokens, index - 1)
    if before in _BEFORE_LOCATION or (before == "(" and bracket.opener in LOCATION_FUNCTIONS):
        return True
    if before in ("from", "to", "into") and key_at(tokens, index - 2) not in ("distinct", "similar"):
        in_subquery = bracket.parent is not None and bracket.opener == "from" and before == "from"
        return tokens[head].key in _MOVERS and (bracket.parent is None or in_subquery)
    is_uri_option = before == "=" and key_at(tokens, index - 2) == "uri"
    return is_uri_option or (bracket.opener == "uris" and tokens[head].key in ("load", "create"))


def _is_name(tokens: list[Token], index: int, bracket: Bracket, head: int, dialect: Dialect) -> bool:
    before, after, verb = key_at(tokens, index - 1), key_at(tokens, index + 1), tokens[head].key
    if bracket.parent is not None and before in ("(", ","):
        if bracket.opener == "named_struct":
            return bracket.argument % 2 == 0
        if bracket.opener == "set_config":
            return bracket.argument < 2 and tokens[index - 2 * bracket.argument].text.lower() == "'search_path'"
        if bracket.opener in ("cluster", "clusterallreplicas"):
            return bracket.argument in (1, 2) and dialect.name == "clickhouse"
        if bracket.argument < _NAME_FUNCTIONS.get(bracket.opener, 0):
            return True
    if before in ("ilike", "except") and key_at(tokens, index - 2) == "*":
        return True
    leading = {token.key for token in tokens[head + 1 : head + 7]}
    if verb == "use" or "sp_rename" in leading or verb == "sp_rename":
        return True
    if verb == "set" and leading & {"search_path", "schema", "catalog", "@@dataset_id", "@@dataset_project_id"}:
        return key_at(tokens, index - 2) != "set" or before in ("schema", "catalog")
    return dialect.name in ("tsql", "mysql") and before == "as" and after != "("
