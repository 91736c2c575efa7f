"""What an impact is asked of: names of assets and columns, or code."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from lineage_miner.answers.impact.reach import Impact, impact
from lineage_miner.answers.inquiry import Inquiry
from lineage_miner.errors import ConfigError

_VERBS = (
    "alter begin call comment copy create declare delete deny do drop execute grant insert merge remove rename replace "
    "restore revoke select set truncate undrop update use with"
)
_STATEMENT = re.compile(rf"\s*(?:--|/\*|(?:{'|'.join(_VERBS.split())})[\s;])", re.IGNORECASE)


def impact_of(
    inquiry: Inquiry,
    subjects: Sequence[str | os.PathLike[str]],
    dialect: str | None = None,
    database: str | None = None,
    schema: str | None = None,
) -> Impact:
    inquiry.require_logs()
    code = [_as_code(subject) for subject in subjects]
    if not subjects or len({each is None for each in code}) > 1:
        raise ConfigError("Give either names of assets and columns, or SQL and files of it.")
    if code[0] is None:
        named = dict(inquiry.node(str(name)) for name in subjects)
        found = impact(inquiry, named)
        found.doubts += filter(None, named.values())
        return found
    from lineage_miner.answers.impact.proposals import impact_of_code, proposed_code  # the SQL core is slow to import

    return impact_of_code(inquiry, proposed_code(inquiry, filter(None, code), dialect, database, schema))


def _as_code(subject: str | os.PathLike[str]) -> str | Path | None:
    """A folder needs a slash in it, since a table may well have its name."""
    if not isinstance(subject, str):
        return Path(subject)
    if _STATEMENT.match(subject):
        return subject
    is_file = subject.lower().endswith((".sql", "manifest.json")) and ":/" not in subject
    return Path(subject) if is_file or (os.sep in subject and os.path.isdir(subject)) else None  # noqa: PTH112
