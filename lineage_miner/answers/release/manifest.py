"""The manifest's file. docs/passports.md says what its fields mean."""

from __future__ import annotations

import json
import os
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from lineage_miner.answers.hashes import hashed
from lineage_miner.errors import InputError

FORMAT = 1
Grade = Literal["exact", "code", "traced", "incomplete"]
Hash = dict[str, str]
Time = Annotated[datetime, msgspec.Meta(tz=True)]
_MOST_BYTES = 200_000_000


class _Part(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Run(_Part, frozen=True):
    at: Time
    job: str
    statement_id: str
    statement_hash: Hash | None
    commit: str | None
    repository: str | None
    rows_written: int | None


class Source(_Part, frozen=True):
    asset: str
    method: str
    read_at: Time | None
    """None for a view, which reads when it is read, and where no run shows when."""
    version: str | None
    review_by: date | None


class State(_Part, frozen=True):
    """An asset as it was when the build read it."""

    asset: str
    type: str | None
    version: str | None
    """As the run that wrote it, or else one that read it, reported it."""
    columns: list[str]
    schema_hash: Hash | None
    run: Run | None
    """The last that wrote it before then."""
    filled_since: Time | None
    """The first run whose rows may still have been in it. None if that may be from before the logs."""
    sources: list[Source] | None
    """None for an earlier state of an asset, which is not followed further."""


class Limit(_Part, frozen=True):
    """One reason why the build cannot be reproduced exactly."""

    reason: str
    grade: Grade
    assets: list[str]
    detail: str


class Reproducibility(_Part, frozen=True):
    grade: Grade
    meaning: str
    limits: list[Limit]


class Frozen(_Part, frozen=True):
    at: Time
    """The time that was asked about; else when the manifest was made."""
    logs_until: Time | None
    """It knows nothing of what ran later."""
    store_version: int


class Manifest(_Part, frozen=True):
    format: int
    id: Hash
    asset: str
    reproducibility: Reproducibility
    assets: list[State]
    frozen: Frozen

    def to_dict(self) -> dict[str, Any]:
        plain: dict[str, Any] = msgspec.to_builtins(self)
        return plain

    def content_id(self) -> Hash:
        """Of all but `frozen`, so that one build has one id whenever it is frozen."""
        return hashed({key: value for key, value in self.to_dict().items() if key not in ("id", "frozen")})


def read_manifest(source: str | os.PathLike[str] | dict[str, Any]) -> Manifest:
    """From a file, or from its JSON already parsed."""
    name = "The manifest" if isinstance(source, dict) else os.fspath(source)
    try:
        if isinstance(source, dict):
            plain = source
        elif Path(source).stat().st_size > _MOST_BYTES:
            raise ValueError(f"it is over {_MOST_BYTES // 10**6} MB")
        else:
            plain = json.loads(Path(source).read_bytes())
        if isinstance(plain, dict) and isinstance(plain.get("format"), int) and plain["format"] > FORMAT:
            raise InputError(f"{name} has format {plain['format']}. Upgrade lineage-miner to read it.")
        manifest = msgspec.convert(plain, Manifest)
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(f"{name} is no manifest ({error}). Make one with: lineage-miner release freeze") from None
    if manifest.id != manifest.content_id():
        raise InputError(f"{name} has been altered: its id is not that of its content. Use the original.")
    return manifest
