"""YAML files read into dataclasses, with errors that name the file, the line, the key and the remedy."""

from __future__ import annotations

import dataclasses
import difflib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeVar, get_args, get_type_hints

import yaml

from lineage_miner.errors import ConfigError

MAX_DEPTH = 50
MAX_VALUES = 2_000_000
"""With every alias written out."""

Place = tuple[int | str, ...]
_T = TypeVar("_T")
_FastLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_PASTED = {
    "\t": "a tab: indent with spaces",
    "\xa0": "a no-break space: type a plain one",
    "```": "a Markdown fence: remove it",
}
_QUOTE_THE_STAR = ' A value that starts with * needs quotes, as in "*.orders".'


class Section:
    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid", "coerce_numbers_to_str": True}


class _Loader(_FastLoader):  # type: ignore[misc]
    """Leaves numbers and dates as typed: the id 007 is not 7, and a wrong date is reported with its key and line."""


for _tag in ("int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


@dataclass(frozen=True)
class YamlFile:
    path: Path
    document: Any
    tree: yaml.Node | None

    @classmethod
    def read(cls, path: Path) -> YamlFile:
        try:
            content = path.read_bytes()
            _refuse_excess(path, content)
            loader = _Loader(content)
            tree = loader.get_single_node()
            if tree is not None:
                _refuse_repeated_keys(path, tree, set())
            return cls(path, None if tree is None else loader.construct_document(tree), tree)
        except OSError as error:
            raise ConfigError(f"{path}: {error.strerror}.") from None
        except ConfigError:
            raise
        except (yaml.YAMLError, ValueError) as error:
            mark = getattr(error, "problem_mark", None)
            problem = getattr(error, "problem", None) or "it cannot be read as UTF-8 or UTF-16"
            line = f", line {mark.line + 1}" if mark else ""
            is_of_alias = "alias" in f"{getattr(error, 'context', '')} {problem}"
            advice = _QUOTE_THE_STAR if is_of_alias else _unseen_cause(content, mark.line) if mark else ""
            raise ConfigError(f"{path}{line}: not valid YAML: {problem}.{advice}") from None

    def line(self, *place: int | str) -> int:
        """The line of the key or list entry at this place, or else of the nearest one above it."""
        node = self.tree
        line = node.start_mark.line if node else 0
        for step in place:
            if isinstance(node, yaml.MappingNode):
                key, node = next((pair for pair in node.value if pair[0].value == step), (node, node))
                line = key.start_mark.line
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
                line = node.start_mark.line
        return line + 1

    def error(self, place: Place, message: str) -> ConfigError:
        key_path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place).lstrip(".")
        return ConfigError(f"{self.path}, line {self.line(*place)}, {key_path}: {message}")

    def to(self, kind: type[_T], example: str) -> _T:
        from pydantic import TypeAdapter, ValidationError  # executors load this module too, and have no use for it

        keys = _keys(kind, ())
        if not isinstance(self.document, dict):
            raise ConfigError(f"{self.path}: expected keys such as `{'` and `'.join(keys[:2])}`. See {example}.")
        # A section whose entries are all commented out is empty, not wrong.
        document = {key: value for key, value in self.document.items() if value is not None or key not in keys}
        try:
            return TypeAdapter(kind).validate_python(document)
        except ValidationError as error:
            problem = min(error.errors(), key=lambda found: found["type"] != "unexpected_keyword_argument")
            place = tuple(step for step in problem["loc"] if step != "[key]")
            raise self.error(place, _advice(kind, place, problem["type"], problem["msg"], example)) from None


def _unseen_cause(content: bytes, line: int) -> str:
    """What pasting leaves behind. The parser may notice it a line late."""
    for number, text in list(enumerate(content.splitlines(), 1))[max(line - 1, 0) : line + 1]:
        for sign, advice in _PASTED.items():
            if sign.encode() in text:
                return f" Line {number} has {advice}."
    return ""


def _refuse_excess(path: Path, content: bytes) -> None:
    """Deep nesting would overflow the parser's stack, and aliases of aliases multiply without end."""
    values, sizes = 0, {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH:
            raise ConfigError(f"{path}: nested more than {MAX_DEPTH} deep. Check its brackets and indentation.")
        if values > MAX_VALUES:
            raise ConfigError(f"{path}: more than {MAX_VALUES:,} values, counting aliases. Split it up.")


def _refuse_repeated_keys(path: Path, node: yaml.Node, visited: set[int]) -> None:
    """YAML readers keep the last of two equal keys, which would drop entries without a word."""
    if id(node) in visited or isinstance(node, yaml.ScalarNode):
        return
    visited.add(id(node))
    seen = set()
    for entry in node.value:
        if isinstance(node, yaml.MappingNode):
            key, entry = entry
            if str(key.value) in seen:
                raise ConfigError(f"{path}, line {key.start_mark.line + 1}: `{key.value}` is given twice. Keep one.")
            seen.add(str(key.value))
        _refuse_repeated_keys(path, entry, visited)


def _section_in(hint: Any) -> Any:
    return hint if dataclasses.is_dataclass(hint) else next(filter(None, map(_section_in, get_args(hint))), None)


def _keys(section: Any, place: Place) -> list[str]:
    for step in place:
        section = _section_in(get_type_hints(section).get(str(step))) or section
    return [known.name for known in dataclasses.fields(section) if known.init]


def _advice(kind: type, place: Place, problem: str, message: str, example: str) -> str:
    if problem == "unexpected_keyword_argument":
        keys = _keys(kind, place[:-1])
        close = difflib.get_close_matches(str(place[-1]).lower(), keys, 1)
        return "Unknown key. " + (f"Did you mean `{close[0]}`?" if close else f"The keys here: {', '.join(keys)}.")
    return {
        "missing": "This key is needed. Add it.",
        "tuple_type": "Expected a list: start each entry with `- `.",
        "string_type": "Expected text: put the value in quotes.",
        "dict_type": "Expected keys with values, each on its own indented line.",
        "dataclass_type": f"Expected keys with values, as in {example}.",
    }.get(problem, message.removeprefix("Value error, "))
