"""Kinds of value that people type into YAML files."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import date, timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from lineage_miner.errors import ConfigError


def to_date(value: Any) -> date:
    """Year first, since 01/02/2026 has two readings. A time of day is ignored."""
    if found := re.match(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:$|[T ])", str(value).strip()):
        with suppress(ValueError):
            return date(*map(int, found.groups()))
    raise ConfigError(f"{str('' if value is None else value)[:40]!r} is no date. Write it as 2026-03-31.")


def to_duration(value: Any) -> timedelta:
    """
    >>> to_duration("36h") == to_duration("1.5 Days")
    True
    """
    found = re.fullmatch(
        r"(\d{1,5}(?:\.\d+)?) *(m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)", str(value).strip().lower()
    )
    if not found or not float(found[1]):
        raise ConfigError(
            f"{str('' if value is None else value)[:40]!r} is no length of time. Write it as 26h or 7 days."
        )
    return timedelta(minutes=float(found[1]) * {"m": 1, "h": 60, "d": 1440, "w": 10_080}[found[2][0]])


def listed(value: Any) -> Any:
    """One value may stand for a list of it."""
    return () if value is None else [value] if isinstance(value, str | bool) else value


Text = Annotated[str, Field(min_length=1)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(listed)]
Date = Annotated[date, BeforeValidator(to_date)]
Duration = Annotated[timedelta, BeforeValidator(to_duration)]
