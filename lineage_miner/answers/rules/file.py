"""The keys of a file of rules."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated

from pydantic import Field

from lineage_miner.audit.declarations import Patterns
from lineage_miner.errors import ConfigError
from lineage_miner.yaml_files import Section, YamlFile
from lineage_miner.yaml_values import Duration, Text, Texts

_EXAMPLE = "conf/rules.yaml"


@dataclass(frozen=True)
class NoPath(Section):
    source: Patterns
    target: Patterns
    except_through: Texts = ()
    values_only: bool = False
    """Whether a column that only filters, joins, groups or sorts may reach the target."""


@dataclass(frozen=True)
class NoLeakage(Section):
    label: Patterns
    features: Patterns
    allow: Texts = ()


@dataclass(frozen=True)
class NoSharedUpstream(Section):
    training: Patterns
    test: Patterns
    allow: Texts = ()


@dataclass(frozen=True)
class Layers(Section):
    order: Annotated[tuple[Patterns, ...], Field(min_length=2)]
    """The lowest first."""
    within: bool = False
    """Whether a layer may also read from itself."""
    allow: Texts = ()


@dataclass(frozen=True)
class Critical(Section):
    assets: Patterns
    fresh_within: Duration | None = None


Test = NoPath | NoLeakage | NoSharedUpstream | Layers | Critical


@dataclass
class Rule(Section):
    name: Text
    no_path: NoPath | None = None
    no_leakage: NoLeakage | None = None
    no_shared_upstream: NoSharedUpstream | None = None
    layers: Layers | None = None
    critical: Critical | None = None
    where: str = field(default="", init=False)

    def __post_init__(self) -> None:
        if len(self._given()) != 1:
            raise ConfigError(f"Give exactly one of {', '.join(each.name for each in fields(self)[1:-1])}.")

    def _given(self) -> list[tuple[str, Test]]:
        return [(key, value) for key, value in vars(self).items() if isinstance(value, Test)]

    @property
    def kind(self) -> str:
        return self._given()[0][0]

    @property
    def test(self) -> Test:
        return self._given()[0][1]


@dataclass(frozen=True)
class _Rules(Section):
    rules: Annotated[tuple[Rule, ...], Field(min_length=1)]


def load_rules(paths: Iterable[Path]) -> list[Rule]:
    rules = []
    for file in map(YamlFile.read, paths):
        for index, rule in enumerate(file.to(_Rules, _EXAMPLE).rules):
            rule.where = f"{file.path}, line {file.line('rules', index)}"
            rules.append(rule)
    if not rules:
        raise ConfigError(f"Name a file of rules, such as {_EXAMPLE}.")
    return rules
