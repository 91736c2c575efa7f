"""An Open Data Contract Standard 3 contract. It describes tables and permits roles, but declares no consumer."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, Any

from pydantic import BeforeValidator

from lineage_miner.audit.declarations import Asset, Declarations
from lineage_miner.errors import ConfigError
from lineage_miner.model import asset_name
from lineage_miner.naming.patterns import escaped
from lineage_miner.yaml_files import YamlFile
from lineage_miner.yaml_values import to_date

_or_none = BeforeValidator(lambda value: value or ())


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
    slaProperties: tuple[_Promise, ...] = ()


def from_contract(file: YamlFile) -> Declarations:
    contract = file.to(_Contract, "the Open Data Contract Standard")
    if contract.kind != "DataContract":
        raise file.error(("kind",), "Only a DataContract can be read. Declare the rest under `consumers`.")
    if not contract.apiVersion.startswith("v3."):
        raise file.error(("apiVersion",), "Only version 3 of ODCS can be read. Convert the contract to v3.1.0.")
    assets, is_retired = [], contract.status.lower() in ("deprecated", "retired")
    for index, table in enumerate(contract.schema):
        for server in contract.servers or (_Server(),):
            asset = Asset(
                _name(server, table.physicalName or table.name),
                _owner(contract.team),
                columns=_classified(table),
                deprecated=is_retired or table.deprecated or _end(file, contract, table),
                roles=tuple(escaped(role.role) for role in (*contract.roles, *server.roles)),
            )
            asset.where = f"{file.path}, line {file.line('schema', index)}"
            assets.append(asset)
    declarations = Declarations(assets=tuple(assets))
    declarations.contract_tables = tuple(asset.name for asset in assets)
    return declarations


def _name(server: _Server, table: str) -> str:
    place = (server.database or server.catalog or server.project, server.schema or server.dataset)
    return escaped(".".join(filter(None, (asset_name(*place[: 2 - min(2, table.count("."))]), table))))


def _owner(team: _Team) -> str | None:
    owners = (member for member in team.members if "owner" in (member.role or "").lower() and not member.dateOut)
    return next((owner.username for owner in owners), None) or team.name


def _classified(table: _Element) -> dict[str, str]:
    """The store knows a struct or an array as one column, so it takes on the classifications of its fields."""

    def labels(element: _Element | _Items) -> list[str]:
        own = [element.classification] if element.classification else []
        return own + [label for inner in (*element.properties, element.items) if inner for label in labels(inner)]

    found = {escaped(column.physicalName or column.name): labels(column) for column in table.properties}
    return {column: ", ".join(dict.fromkeys(each)) for column, each in found.items() if each}


def _end(file: YamlFile, contract: _Contract, table: _Element) -> date | None:
    ends = []
    for index, promise in enumerate(contract.slaProperties):
        named = {element.strip().partition(".")[0] for element in (promise.element or table.name).split(",")}
        if promise.property.lower() == "endoflife" and named & {table.name, table.physicalName}:
            try:
                ends.append(to_date(promise.value))
            except ConfigError as error:
                raise file.error(("slaProperties", index, "value"), str(error)) from None
    return min(ends, default=None)
