"""The settings of a mining run, and how they are read from YAML."""

from __future__ import annotations

import dataclasses
import difflib
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, get_args
from zoneinfo import ZoneInfo

import yaml

from lineage_miner.dialects import dialect_named
from lineage_miner.errors import ConfigError

LogFormat = Literal["auto", "postgres", "snowflake", "generic"]
Field = Literal[
    "text", "time", "id", "sequence", "connection", "account", "role", "client", "database", "schema", "status",
    "error", "dialect",
]  # fmt: skip
FIELDS: tuple[Field, ...] = get_args(Field)


class _Section:
    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid", "coerce_numbers_to_str": True}


@dataclass(frozen=True)
class Jdbc(_Section):
    url: str
    query: str
    user: str | None = None
    password_env: str | None = None
    """The environment variable that holds the password, which so stays out of the file."""
    options: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.password_env and self.password_env not in os.environ:
            raise ConfigError(f"The environment variable {self.password_env} is not set. Put the password in it.")


@dataclass(frozen=True)
class Input(_Section):
    """Where rows come from: exactly one of a path, a catalog table or a JDBC query."""

    path: str | None = None
    table: str | None = None
    jdbc: Jdbc | None = None
    dialect: str | None = None
    database: str | None = None

    def __post_init__(self) -> None:
        if sum(map(bool, (self.path, self.table, self.jdbc))) != 1:
            raise ConfigError("Give exactly one of `path`, `table` and `jdbc`.")
        if self.dialect:
            dialect_named(self.dialect)

    @property
    def label(self) -> str:
        return self.path or self.table or "the JDBC query"


@dataclass(frozen=True)
class Source(Input):
    format: LogFormat = "auto"
    schema: str | None = None
    timezone: str | None = None
    time_format: str | None = None
    log_line_prefix: str | None = None
    columns: dict[Field, str] = field(default_factory=dict)
    success_values: tuple[str, ...] = ()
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
class LocalSpark(_Section):
    """Only for the session that `lineage-miner mine` starts. Under spark-submit the cluster's own settings hold."""

    driver_memory: str = "2g"
    jars: tuple[str, ...] = ()
    settings: dict[str, str | bool] = field(default_factory=dict)


@dataclass(frozen=True)
class Config(_Section):
    store: str | None = None
    sources: tuple[Source, ...] = ()
    catalogs: tuple[Input, ...] = ()
    spark: LocalSpark = field(default_factory=LocalSpark)


_SECTIONS: dict[str, type] = {"sources": Source, "catalogs": Input, "spark": LocalSpark, "jdbc": Jdbc}


def load_config(file: Path) -> Config:
    from pydantic import TypeAdapter, ValidationError  # executors load this module too, and have no use for it

    try:
        content = file.read_bytes()
        document, tree = yaml.safe_load(content), yaml.compose(content, yaml.SafeLoader)
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}.") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "it cannot be read"
        raise ConfigError(f"{file}{f', line {mark.line + 1}' if mark else ''}: not valid YAML: {problem}.") from None
    if tree is None or not isinstance(document, dict):
        raise ConfigError(f"{file}: expected keys such as `store` and `sources`. See conf/lineage.yaml.")
    _refuse_repeated_keys(file, tree, set())
    # A section whose entries are all commented out is empty, not wrong.
    document = {key: value for key, value in document.items() if value is not None or key not in _SECTIONS}
    try:
        config = TypeAdapter(Config).validate_python(document)
    except ValidationError as error:
        problem = min(error.errors(), key=lambda found: found["type"] != "unexpected_keyword_argument")
        raise ConfigError(_explained(file, tree, problem["loc"], problem["type"], problem["msg"])) from None
    return _anchored(config, file.absolute().parent)


def _refuse_repeated_keys(file: Path, node: yaml.Node, visited: set[int]) -> None:
    """YAML readers keep the last of two equal keys, which would drop sources without a word."""
    if id(node) in visited or isinstance(node, yaml.ScalarNode):
        return
    visited.add(id(node))
    seen = set()
    for entry in node.value:
        if isinstance(node, yaml.MappingNode):
            key, entry = entry
            if key.value in seen:
                raise ConfigError(f"{file}, line {key.start_mark.line + 1}: `{key.value}` is given twice. Keep one.")
            seen.add(key.value)
        _refuse_repeated_keys(file, entry, visited)


def _explained(file: Path, node: yaml.Node, place: tuple[int | str, ...], kind: str, message: str) -> str:
    place = tuple(step for step in place if step != "[key]")
    line = node.start_mark.line
    for step in place:
        if isinstance(node, yaml.MappingNode):
            key, node = next((pair for pair in node.value if pair[0].value == step), (node, node))
            line = key.start_mark.line
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = node.value[step]
            line = node.start_mark.line
    if kind == "unexpected_keyword_argument":
        section = next((_SECTIONS[step] for step in reversed(place[:-1]) if step in _SECTIONS), Config)
        keys = [known.name for known in dataclasses.fields(section)]
        close = difflib.get_close_matches(str(place[-1]).lower(), keys, 1)
        message = "Unknown key. " + (f"Did you mean `{close[0]}`?" if close else f"The keys here: {', '.join(keys)}.")
    message = {
        "tuple_type": "Expected a list: start each entry with `- `.",
        "string_type": "Expected text: put the value in quotes.",
        "dict_type": "Expected keys with values, each on its own indented line.",
        "dataclass_type": "Expected keys with values, as in conf/lineage.yaml.",
    }.get(kind, message.removeprefix("Value error, "))
    key_path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place).lstrip(".")
    return f"{file}, line {line + 1}, {key_path}: {message}"


def is_local(path: str) -> bool:
    return ":/" not in path or path.startswith("file:")


def _anchored(config: Config, folder: Path) -> Config:
    """Relative paths start from the file's own folder, wherever the job is started."""

    def anchor(path: str | None) -> Any:
        return str(folder / Path(path).expanduser()) if path and ":/" not in path else path

    return Config(
        anchor(config.store),
        tuple(dataclasses.replace(source, path=anchor(source.path)) for source in config.sources),
        tuple(dataclasses.replace(catalog, path=anchor(catalog.path)) for catalog in config.catalogs),
        dataclasses.replace(config.spark, jars=tuple(map(anchor, config.spark.jars))),
    )
