"""The secret key under which raw text, literals and cell values are hashed. It never lies inside a store."""

from __future__ import annotations

import os
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from tempfile import NamedTemporaryFile

from lineage_miner.core.errors import ConfigError

KEY_VARIABLE = "LINEAGE_MINER_KEY"
_SHORTEST_KEY = 16
_FOR_ONE_RUN = "this run's memory"


@dataclass(frozen=True)
class Key:
    secret: bytes = field(repr=False)
    origin: str
    """The file or the variable that it came from."""

    def __post_init__(self) -> None:
        if len(self.secret) < _SHORTEST_KEY:
            raise ConfigError(
                f"The key in {self.origin} has under {_SHORTEST_KEY} characters. `openssl rand -hex 32` makes one."
            )

    def for_(self, purpose: str) -> bytes:
        """32 bytes from which neither the key nor those for another purpose can be told."""
        return blake2b(self.secret, digest_size=32, person=purpose.encode()).digest()

    @property
    def id(self) -> str:
        """What a store records, so that a run can tell whether it has the key of the last one."""
        return self.for_("id").hex()[:16]

    @property
    def lasts(self) -> bool:
        """Whether a later run or question can have it too."""
        return self.origin != _FOR_ONE_RUN

    def check_opens(self, salt_key: str | None) -> None:
        """Refuse a store whose salt is encrypted under another key, since its forgotten names would come back."""
        if salt_key not in (None, self.id):
            raise ConfigError(
                f"Names were forgotten in this store under another key than that in {self.origin}, so this run could "
                f"not keep them out. Put that key in {KEY_VARIABLE}. If it is lost, run `forget NAME --new-key` and "
                "then `forget` for each other name."
            )


def read_key(file: Path) -> Key:
    try:
        return Key(file.read_bytes().strip(), str(file))
    except OSError as error:
        raise ConfigError(f"The key file {file}: {error.strerror}.") from None


def known_key() -> Key | None:
    """The key in LINEAGE_MINER_KEY, or else the user's own, if there is one."""
    if secret := os.environ.get(KEY_VARIABLE):
        return Key(os.fsencode(secret).strip(), KEY_VARIABLE)
    with suppress(OSError, RuntimeError):  # a container with no home
        if _own_file().exists():
            return read_key(_own_file())
    return None


def find_key() -> Key:
    """The known key. The user's own is made at first use; where it cannot be, the key lasts for one run."""
    fresh = secrets.token_hex(32).encode()
    if known_key() is None:
        with suppress(OSError, RuntimeError):
            _write_once(_own_file(), fresh)
    return known_key() or Key(fresh, _FOR_ONE_RUN)


def _own_file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "lineage-miner", "key")


def _write_once(file: Path, secret: bytes) -> None:
    """Write the key unless it is there, so that two runs that start together both get the first one's."""
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=file.parent, buffering=0) as whole, suppress(FileExistsError):
        whole.write(secret)
        file.hardlink_to(whole.name)
