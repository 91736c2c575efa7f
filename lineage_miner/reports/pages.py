"""One HTML file that loads nothing else, in which all that comes from a log is escaped."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from lineage_miner.phrases import counted, listed
from lineage_miner.reports.text import clean, clean_lines, day, percent

_NAME_PART = re.compile(r"[^./:]*[./:]+|.+")


class Page:
    """Made from the files in a package's `page` folder. A template gets `style`, `scripts` and their `policy`."""

    def __init__(self, package: str) -> None:
        import jinja2

        self._folder = files(package) / "page"
        self._templates = jinja2.Environment(
            loader=jinja2.FunctionLoader(lambda name: "".join(map(str.lstrip, self.part(name).splitlines(True)))),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            finalize=_printable,
            trim_blocks=True,
        )
        self.filters: dict[str, Any] = self._templates.filters
        self.globals: dict[str, Any] = self._templates.globals
        self.filters |= {each.__name__: each for each in (clean, counted, day, listed, percent)}
        self.filters |= {"number": "{:,}".format, "parts": _NAME_PART.findall}

    def part(self, name: str) -> str:
        return (self._folder / name).read_text(encoding="utf-8")

    def render(self, template: str, *, style: str, scripts: Sequence[str] = (), **values: Any) -> str:
        from markupsafe import Markup

        style = (files(__package__) / "theme.css").read_text(encoding="utf-8") + style
        allowed = " ".join(map(_allowed, scripts)) or "'none'"
        return self._templates.get_template(template).render(
            style=Markup(style),
            scripts=[*map(Markup, scripts)],
            policy=f"default-src 'none'; style-src {_allowed(style)}; script-src {allowed}; img-src data:; "
            "base-uri 'none'; form-action 'none'",
            **values,
        )


def _printable(value: Any) -> Any:
    return clean_lines(value) if type(value) is str and not value.isprintable() else value


def _allowed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
