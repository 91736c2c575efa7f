"""Loads declarations from our YAML, from dbt manifests and from ODCS contracts."""

from __future__ import annotations

import dataclasses
import glob
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from lineage_miner.assets.locations import cleaned, dataset_at
from lineage_miner.assets.matching import escaped
from lineage_miner.core.errors import ConfigError
from lineage_miner.core.fields import path_of
from lineage_miner.core.model import asset_name
from lineage_miner.core.yaml import Place, YamlFile, to_date
from lineage_miner.declared.dbt import from_manifest
from lineage_miner.declared.declarations import Asset, Declarations, Settings, Typed
from lineage_miner.declared.recognition import conditions

_or_none = BeforeValidator(lambda value: value or ())
_EXAMPLE = "conf/declarations.yaml"
_MAX_INCLUDE_DEPTH = 20
_OBJECT_IN_A_PATH = re.compile(r"\{(?:model|object|table)\}")


@dataclass
class _Items:
    """What an array holds. It needs no name."""

    classification: str | None = None
    properties: Annotated[tuple[_Element, ...], _or_none] = ()
    items: _Items | None = None


@dataclass
class _Element:
    name: str
    physicalName: str | None = None
    classification: str | None = None
    deprecated: bool | None = None
    properties: Annotated[tuple[_Element, ...], _or_none] = ()
    items: _Items | None = None


@dataclass
class _Role:
    role: str


@dataclass
class _Server:
    database: str | None = None
    catalog: str | None = None
    project: str | None = None
    schema: str | None = None
    dataset: str | None = None
    location: str | None = None
    path: str | None = None
    roles: Annotated[tuple[_Role, ...], _or_none] = ()


@dataclass
class _Member:
    username: str | None = None
    role: str | None = None
    dateOut: str | None = None


@dataclass
class _Team:
    name: str | None = None
    members: Annotated[tuple[_Member, ...], _or_none] = ()


@dataclass
class _Promise:
    property: str
    value: Any = None
    element: str | None = None


@dataclass
class _Contract:
    apiVersion: str
    kind: str
    status: str = "active"
    servers: tuple[_Server, ...] = ()
    schema: tuple[_Element, ...] = ()
    # Before 3.1, `team` was the list of members.
    team: Annotated[_Team, BeforeValidator(lambda team: {"members": team} if isinstance(team, list) else team)] = field(
        default_factory=_Team
    )
    roles: tuple[_Role, ...] = ()
    slaDefaultElement: str | None = None
    slaProperties: tuple[_Promise, ...] = ()


def _from_contract(file: YamlFile) -> Declarations:
    """What an Open Data Contract Standard 3 contract declares: tables and permitted roles, but no consumer."""
    contract = file.to(_Contract, "the Open Data Contract Standard")
    if contract.kind != "DataContract":
        raise file.error(("kind",), "Only a DataContract can be read. Declare the rest under `consumers`.")
    if not contract.apiVersion.startswith("v3."):
        raise file.error(("apiVersion",), "Only version 3 of ODCS can be read. Convert the contract to v3.1.0.")
    assets, is_retired = [], contract.status.lower() in ("deprecated", "retired")
    ends, notes = _ends(file, contract)
    for index, table in enumerate(contract.schema):
        for server in contract.servers or (_Server(),):
            name, files = table.physicalName or table.name, _files(server)
            if files and len(contract.schema) > 1 and not _OBJECT_IN_A_PATH.search(files) and "://" not in name:
                files = dataset_at(cleaned(files)) + "/{object}"
                notes.append(f"{file.path}: its objects share a location, so each is taken to be at {files}.")
            asset = Asset(
                _path(files, name) if files else _name(server, name),
                _owner(contract.team),
                columns=_classified(table),
                deprecated=is_retired or table.deprecated or ends.get(table.name),
                roles=tuple(escaped(role.role) for role in (*contract.roles, *server.roles)),
            )
            asset.where = f"{file.path}, line {file.line('schema', index)}"
            assets.append(asset)
    declarations = Declarations(assets=tuple(assets))
    declarations.notes = tuple(dict.fromkeys(notes))
    declarations.contract_tables = tuple(asset.name for asset in assets)
    return declarations


def _files(server: _Server) -> str | None:
    """Where a server of files has them. One that has a database too, as Glue does, holds tables."""
    return None if server.database or server.catalog or server.schema else server.location or server.path


def _path(files: str, table: str) -> str:
    return escaped(dataset_at(cleaned(table if "://" in table else table.join(_OBJECT_IN_A_PATH.split(files)))))


def _name(server: _Server, table: str) -> str:
    place = (server.database or server.catalog or server.project, server.schema or server.dataset)
    return escaped(".".join(filter(None, (asset_name(*place[: 2 - min(2, table.count("."))]), table))))


def _owner(team: _Team) -> str | None:
    owners = (member for member in team.members if "owner" in (member.role or "").lower() and not member.dateOut)
    return next((owner.username for owner in owners), None) or team.name


def _classified(table: _Element) -> dict[str, str]:
    """The labels of each column, and of each field under its dotted name. An array has those of its items."""
    found: dict[str, list[str]] = {}

    def add(element: _Element | _Items, name: str) -> None:
        if element.classification and name:
            found.setdefault(name, []).append(element.classification)
        if element.items:
            add(element.items, name)
        for inner in element.properties:
            add(inner, path_of(name, escaped(inner.physicalName or inner.name)))

    add(table, "")
    return {column: ", ".join(dict.fromkeys(each)) for column, each in found.items()}


def _ends(file: YamlFile, contract: _Contract) -> tuple[dict[str, date], list[str]]:
    """The first end of life of each object, and notes on the entries that name none."""
    ends: dict[str, date] = {}
    notes = []
    for index, promise in enumerate(contract.slaProperties):
        if promise.property.lower() not in ("endoflife", "el"):
            continue
        try:
            end = to_date(promise.value)
        except ConfigError as error:
            raise file.error(("slaProperties", index, "value"), str(error)) from None
        for element in (promise.element or contract.slaDefaultElement or "").split(","):
            tables = _objects(contract.schema, element.strip().lower())
            ends |= {table.name: min(end, ends.get(table.name, end)) for table in tables}
            if not tables:
                where = f"{file.path}, line {file.line('slaProperties', index)}"
                notes.append(f"{where}: {element.strip()} names no one object, so its end of life is not used.")
    return ends, notes


def _objects(tables: tuple[_Element, ...], element: str) -> list[_Element]:
    """The objects that an element of a promise names. It may leave out the object's name where only one fits."""

    def is_named(each: _Element) -> bool:
        return any(f"{element}.".startswith(f"{name.lower()}.") for name in (each.name, each.physicalName) if name)

    if not element or (len(tables) == 1 and "." not in element):
        return list(tables)
    owners = [table for table in tables if any(map(is_named, table.properties))]
    return list(filter(is_named, tables)) or owners * (len(owners) == 1)


def load_declarations(files: Iterable[str | Path]) -> Declarations:
    """All that the files and their includes say. A file that is named twice counts once."""
    seen: set[Path] = set()
    parts = [part for file in files for part in _with_includes(Path(file).expanduser(), seen, 0)]
    merged = Declarations(settings=_settings(parts))
    for section in dataclasses.fields(Declarations):
        if section.name != "settings":
            setattr(merged, section.name, tuple(chain.from_iterable(getattr(part, section.name) for part in parts)))
    return merged


def _settings(parts: list[Declarations]) -> Settings:
    giving = [part for part in parts if part.settings != Settings()]
    for other in giving[1:]:
        if other.settings != giving[0].settings:
            raise ConfigError(f"{giving[0].files[0]} and {other.files[0]} have different `settings`. Keep them in one.")
    return giving[0].settings if giving else Settings()


def _with_includes(path: Path, seen: set[Path], depth: int) -> Iterator[Declarations]:
    """The declarations of a file's includes, and then its own, which take precedence."""
    if path.resolve() in seen:
        return
    seen.add(path.resolve())
    file = _read(path)
    declarations = _declarations(file)
    declarations.files = (str(path),)
    for index, pattern in enumerate(declarations.include):
        found = _matching(pattern, path.parent)
        if not found:
            raise file.error(("include", index), f"No file matches {pattern}. Paths start from this file's folder.")
        if depth == _MAX_INCLUDE_DEPTH:
            raise file.error(("include", index), f"Includes go over {depth} deep. List them in one file.")
        for included in found:
            yield from _with_includes(included, seen, depth + 1)
    yield declarations


def _matching(pattern: str, folder: Path) -> list[Path]:
    target = Path(pattern).expanduser()
    if (folder / target).exists():
        return [folder / target]
    return sorted(folder / name for name in glob.glob(str(target), root_dir=folder, recursive=True))  # noqa: PTH207


def _read(path: Path) -> YamlFile:
    if path.suffix.lower() == ".json":  # a manifest can be too large to read as YAML
        document = _json(path)
        if isinstance(document, dict) and "metadata" in document:
            return YamlFile(path, document, None)
    return YamlFile.read(path)


def _json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}.") from None
    except (ValueError, RecursionError):
        raise ConfigError(f"{path}: not valid JSON: it is not Unicode text, or is nested too deep.") from None


def _declarations(file: YamlFile) -> Declarations:
    keys = file.document if isinstance(file.document, dict) else {}
    if "metadata" in keys and "consumers" not in keys:
        # Under another name it was read as YAML, which leaves true and false as text.
        return from_manifest(file.path, _json(file.path) if getattr(file.tree, "flow_style", False) else file.document)
    if "apiVersion" in keys:
        return _from_contract(file)
    declarations = file.to(Declarations, _EXAMPLE)
    for section in ("consumers", "assets", "waivers"):
        for index, entry in enumerate(getattr(declarations, section)):
            entry.where = f"{file.path}, line {file.line(section, index)}"
    for index, consumer in enumerate(declarations.consumers):
        for position, read in enumerate(consumer.reads):
            read.where = f"{file.path}, line {file.line('consumers', index, 'reads', position)}"
    declarations.typed = tuple(
        Typed(key, pattern, f"{file.path}, line {file.line(*place)}")
        for key, patterns, place in _patterns(declarations)
        for pattern in patterns
    )
    return declarations


def _patterns(declarations: Declarations) -> Iterator[tuple[str, Iterable[str], Place]]:
    for key in ("shared_accounts", "out_of_scope"):
        yield key, getattr(declarations, key), (key,)
    for section in ("set_aside", "consumers"):
        for index, entry in enumerate(getattr(declarations, section)):
            yield from ((key, patterns, (section, index, "match", key)) for key, patterns in conditions(entry.match))
    for index, tokeniser in enumerate(declarations.tokenisers):
        yield "job", filter(None, [tokeniser.job]), ("tokenisers", index, "job")
    for index, asset in enumerate(declarations.assets):
        yield "roles", asset.roles, ("assets", index, "roles")
        yield "columns", asset.columns, ("assets", index, "columns")
