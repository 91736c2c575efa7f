"""The settings of a mining run, and how they are read from YAML."""

from __future__ import annotations

import dataclasses
import os
import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, get_args
from zoneinfo import ZoneInfo

from lineage_miner.assets.rules import AssetRules
from lineage_miner.attribution import Rule
from lineage_miner.core.dialects import dialect_named
from lineage_miner.core.errors import ConfigError
from lineage_miner.core.yaml import Before, Section, Text, Texts, YamlFile, names, one_name

LogFormat = Literal[
    "auto", "athena", "bigquery", "clickhouse", "databricks", "generic", "mysql", "openlineage", "postgres", "redshift",
    "snowflake", "spark", "trino",
]  # fmt: skip
Field = Literal[
    "text", "time", "id", "sequence", "connection", "account", "role", "client", "database", "schema", "status",
    "error", "dialect", "tag", "workload",
]  # fmt: skip
FIELDS: tuple[Field, ...] = get_args(Field)
_LONGEST_RETENTION_DAYS = 36_500
_IN_SCHEMA = "schema://"
_Names = Annotated[tuple[str, ...], Before(names)]


@dataclass(frozen=True)
class Jdbc(Section):
    url: str
    query: str
    user: str | None = None
    password_env: str | None = None
    """The environment variable that holds the password, which so stays out of the file."""
    options: dict[str, str] = field(default_factory=dict)
    name: str | None = None
    """Tells it from other queries, in gaps and alarms."""

    def __post_init__(self) -> None:
        if self.password_env and self.password_env not in os.environ:
            raise ConfigError(f"The environment variable {self.password_env} is not set. Put the password in it.")


@dataclass(frozen=True)
class Input(Section):
    """Where rows come from: exactly one of a path, a catalog table or a JDBC query."""

    path: str | None = None
    table: str | None = None
    jdbc: Jdbc | None = None
    dialect: str | None = None
    database: str | None = None
    system: str | None = None
    """Tells its tables from those of another server of the same engine."""
    encoding: str | None = None
    """Of its files, where that is neither Unicode nor Windows-1252."""

    def __post_init__(self) -> None:
        if self.system is not None and not re.fullmatch(r"[\w@-]+", self.system):
            raise ConfigError(f"The system {self.system!r} may hold only letters, digits, `_`, `-` and `@`.")
        if sum(map(bool, (self.path, self.table, self.jdbc))) != 1:
            raise ConfigError("Give exactly one of `path`, `table` and `jdbc`.")
        if self.dialect:
            dialect_named(self.dialect)
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise ConfigError(f"Unknown encoding {self.encoding!r}. Use a name such as cp1251 or shift_jis.") from None

    @property
    def label(self) -> str:
        return self.path or self.table or (self.jdbc and self.jdbc.name) or "the JDBC query"


@dataclass(frozen=True)
class Source(Input):
    format: LogFormat = "auto"
    schema: str | None = None
    timezone: str | None = None
    time_format: str | None = None
    log_line_prefix: str | None = None
    columns: dict[Field, str] = field(default_factory=dict)
    success_values: _Names = ()
    max_text_length: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.format not in get_args(LogFormat):
            raise ConfigError(f"Unknown log format {self.format!r}. Choose one of: {', '.join(get_args(LogFormat))}.")
        if unknown := sorted(set(self.columns) - set(FIELDS)):
            raise ConfigError(f"No field is called {unknown[0]!r}. Choose from: {', '.join(FIELDS)}.")
        if self.max_text_length is not None and self.max_text_length < 1:
            raise ConfigError("`max_text_length` must be a number of characters above 0.")
        try:
            ZoneInfo(self.timezone or "UTC")
        except (KeyError, ValueError, OSError):
            raise ConfigError(f"Unknown time zone {self.timezone!r}. Use a name such as Europe/Paris.") from None


@dataclass(frozen=True)
class LocalSpark(Section):
    """Settings of the Spark that `lineage-miner mine` starts. Under spark-submit, the cluster's own apply."""

    driver_memory: str = "2g"
    jars: _Names = ()
    settings: dict[str, str | bool] = field(default_factory=dict)


@dataclass(frozen=True)
class Retention(Section):
    """How long things are kept. What is left out stays as it was: at first 400 days, and all statements."""

    version_days: int | None = None
    statement_days: int | None = None

    def __post_init__(self) -> None:
        for key, days, least in (("version_days", self.version_days, 0), ("statement_days", self.statement_days, 2)):
            if days is not None and not least <= days <= _LONGEST_RETENTION_DAYS:
                raise ConfigError(f"`{key}` must be a number of days from {least} to {_LONGEST_RETENTION_DAYS}.")


@dataclass(frozen=True)
class Alarms(Section):
    """When a run of `mine` fails, after it has published."""

    coverage_floor: float | None = None
    max_quiet_hours: float | None = None

    def __post_init__(self) -> None:
        if self.coverage_floor is not None and not 0 <= self.coverage_floor <= 1:
            raise ConfigError("`coverage_floor` must be a share from 0 to 1, such as 0.95.")
        if self.max_quiet_hours is not None and not self.max_quiet_hours > 0:
            raise ConfigError("`max_quiet_hours` must be a number of hours above 0.")


Assumed = Literal[
    "plain_table", "uses_no_other_table", "has_no_other_dependents", "is_fully_logged", "names_nothing_else"
]


@dataclass(frozen=True)
class Assumption(Section):
    """Someone's word on what the store cannot see. Every answer that rests on it quotes it."""

    that: Assumed
    of: Texts
    reason: Text

    def __post_init__(self) -> None:
        if not self.of:
            raise ConfigError("`of` is empty. Give the names or patterns that the assumption is about.")

    def __str__(self) -> str:
        return f'Assumed {self.that} of {", ".join(self.of)}: "{self.reason}"'


def _one_login(rule: Any) -> Any:
    """The rule, unless it lists several accounts or roles where one pattern belongs."""
    match = rule.get("match") if isinstance(rule, dict) else None
    if isinstance(match, dict):
        one_name(match.get("account"))
        one_name(match.get("role"))
    return rule


@dataclass(frozen=True)
class Config(Section):
    store: str | None = None
    sources: tuple[Source, ...] = ()
    catalogs: tuple[Input, ...] = ()
    spark: LocalSpark = field(default_factory=LocalSpark)
    retention: Retention = field(default_factory=Retention)
    consumers: tuple[Annotated[Rule, Before(_one_login)], ...] | None = None
    assets: AssetRules | None = None
    assume: tuple[Assumption, ...] | None = None
    """For these three, None keeps what the store has."""
    alarms: Alarms = field(default_factory=Alarms)

    def __post_init__(self) -> None:
        queries = [source.label for source in self.sources if source.jdbc]
        if self.alarms.max_quiet_hours and len(set(queries)) < len(queries):
            raise ConfigError("`max_quiet_hours` cannot tell the JDBC sources apart. Give each `jdbc` its own `name`.")


def is_local(path: str) -> bool:
    return ":/" not in path or path.startswith("file:")


def schema_of(store: str) -> str | None:
    """The schema in Spark's catalog, for a store that is named by one.

    >>> schema_of("schema://main.lineage")
    'main.lineage'
    """
    return store.removeprefix(_IN_SCHEMA).rstrip("/") if store.startswith(_IN_SCHEMA) else None


def anchored(path: str | None, file: Path) -> Any:
    """A path from a settings file. A relative one starts from that file's folder, wherever the job is started."""
    if path and path.lower().startswith("lake+"):
        return f"lake+{anchored(path.partition('+')[2], file)}"
    return str(file.absolute().parent / Path(path).expanduser()) if path and ":/" not in path else path


def load_config(file: Path) -> Config:
    config, anchor = YamlFile.read(file).to(Config, example="conf/lineage.yaml"), partial(anchored, file=file)
    return dataclasses.replace(
        config,
        store=anchor(config.store),
        sources=tuple(dataclasses.replace(source, path=anchor(source.path)) for source in config.sources),
        catalogs=tuple(dataclasses.replace(catalog, path=anchor(catalog.path)) for catalog in config.catalogs),
        spark=dataclasses.replace(config.spark, jars=tuple(map(anchor, config.spark.jars))),
    )
