"""One spelling for each type of column, so that a statement and a catalog agree on it."""

from __future__ import annotations

import re
from functools import lru_cache

from lineage_miner.core.dialects import Dialect
from lineage_miner.parse.sql.text.lexer import render, tokenize


def _spellings(*groups: str) -> dict[str, str]:
    """Each name of a type, with the first of its group."""
    return {name: group.split(", ")[0] for group in groups for name in group.split(", ")}


_POSTGRES = _spellings(
    "integer, int, int4, serial, serial4",
    "bigint, int8, bigserial, serial8",
    "smallint, int2, smallserial, serial2",
    "numeric, decimal, dec",
    "real, float4",
    "double precision, float8, float",
    "boolean, bool",
    "character varying, varchar, char varying, nvarchar, national character varying",
    "character, char, bpchar, nchar, national character",
    "bit varying, varbit",
    "timestamp without time zone, timestamp",
    "timestamp with time zone, timestamptz",
    "time without time zone, time",
    "time with time zone, timetz",
)
_SPARK = _spellings(
    "int, integer", "bigint, long", "smallint, short", "tinyint, byte", "float, real", "decimal, dec, numeric",
    "timestamp, timestamp_ltz",
)  # fmt: skip
_TRINO = _spellings("integer, int", "double, double precision", "varchar, string", "real, float")
_SPELLINGS = {
    "athena": _TRINO,
    "bigquery": _spellings(
        "int64, int, integer, smallint, bigint, tinyint, byteint", "numeric, decimal", "bignumeric, bigdecimal",
        "bool, boolean", "float64, float",
    ),
    "clickhouse": _spellings(
        "int32, int, integer", "int64, bigint", "int16, smallint", "int8, tinyint", "float32, float, real",
        "float64, double", "string, text, varchar, char, blob", "bool, boolean", "enum, enum8, enum16",
    ),
    "databricks": _SPARK,
    "mysql": _spellings(
        "int, integer, int4", "bigint, int8", "bigint unsigned, serial", "int unsigned, integer unsigned",
        "tinyint(1), bool, boolean", "decimal, numeric, dec, fixed", "double, double precision, real, float8",
        "varchar, character varying, nvarchar, national varchar", "char, character, nchar, national char",
    ),
    "postgres": _POSTGRES,
    "redshift": _POSTGRES,
    "snowflake": _spellings(
        "number, decimal, dec, numeric, int, integer, bigint, smallint, tinyint, byteint, fixed",
        "float, float4, float8, double, double precision, real",
        "text, varchar, string, char, character, nchar, nvarchar, nvarchar2, char varying, character varying",
        "binary, varbinary",
        "timestamp_ntz, timestamp, datetime, timestampntz, timestamp without time zone",
        "timestamp_ltz, timestampltz, timestamp with local time zone",
        "timestamp_tz, timestamptz, timestamp with time zone",
    ),
    "spark": _SPARK,
    "trino": _TRINO,
    "tsql": _spellings("int, integer", "decimal, dec", "float, double precision", "timestamp, rowversion"),
}  # fmt: skip
_USUAL_SIZES = {
    "databricks": {"decimal": "(10,0)"},
    "mysql": {"decimal": "(10,0)", "char": "(1)", "bit": "(1)", "binary": "(1)"},
    "postgres": {"character": "(1)", "bit": "(1)"},
    "spark": {"decimal": "(10,0)"},
    "tsql": {"decimal": "(18,0)", "numeric": "(18,0)"},
}
"""What a declaration with no size means. A catalog that gives none may only have left it out."""
_SAY_NOTHING = re.compile(
    r"(?<=^text)\(16777216\)|(?<=^number)\(38,0\)|(?<=^timestamp_.tz)\(9\)|(?<=^timestamp_tz)\(9\)|(?<=^year)\(4\)"
    r"|(?<=int)(?!(?<=^tinyint)\(1\)$)\(\d+\)"
)
"""Snowflake's usual sizes, and MySQL's widths for display."""
_PARTS = re.compile(r"(?:[\w$]+\.)*([^(\[]*?)(\(.*\))?([^(\[]*?)((?:\[[\d?]*\])+| array(?:\[[\d?]*\])?)?")
_TIGHT = re.compile(r" (?=[(),<>\[\]:])|(?<=[(,<\[:]) ")


@lru_cache(maxsize=4096)
def is_standard(word: str, dialect: Dialect) -> bool:
    """Whether a word starts the name of a type that has several spellings."""
    return any(name.partition(" ")[0] == word for name in _SPELLINGS.get(dialect.name, ()))


def type_name(written: str, dialect: Dialect, is_declared: bool = False) -> str | None:
    """A type in lower case, as the engine's catalog prints it, with no schema and no values. None if it is not told.

    >>> from lineage_miner.core.dialects import DIALECTS
    >>> [type_name(each, DIALECTS["postgres"]) for each in ("INT4", "varchar (20)[]", "timestamptz(3)", "numeric(8)")]
    ['integer', 'character varying(20)[]', 'timestamp(3) with time zone', 'numeric(8,0)']
    >>> [type_name(each, DIALECTS["mysql"]) for each in ("int(10) unsigned", "enum('a','b')", "varchar(?)")]
    ['int unsigned', 'enum', None]
    """
    tokens = tokenize(written, dialect)
    if first_value := next((n for n, token in enumerate(tokens) if token.kind in ("string", "unclosed")), 0):
        tokens = tokens[: next((n for n in range(first_value) if tokens[n].key in ("(", "<")), first_value)]
    text = _TIGHT.sub("", re.sub(r'["`]|\[(?=[^\W\d])|(?<=[^\W\d])\]', "", render(tokens).lower()))
    if "<" in text or not (parts := _PARTS.fullmatch(text)):  # the sizes within a nested type stay where they are
        return None if "?" in text else text
    before, size, after, dimensions = parts.groups("")
    name, spellings = (before + after).removesuffix(" signed").removesuffix(" binary"), _SPELLINGS.get(dialect.name, {})
    if name in ("", "user-defined") or "?" in name + size or "'" in name:
        return None
    if name == "float" and spellings is _POSTGRES and size[1:-1].isdigit():
        name, size = "real" if int(size[1:-1]) <= 24 else name, ""
    name = spellings.get(name, name)
    if name in ("numeric", "decimal", "number") and size[1:-1].isdigit():
        size = f"{size[:-1]},0)"
    size = size or (_USUAL_SIZES.get(dialect.name, {}).get(name, "") if is_declared else "")
    sized = re.sub(r"(?= with| unsigned| zerofill)|$", lambda _: size, name, count=1)
    return _SAY_NOTHING.sub("", sized) + "[]" * bool(dimensions)
