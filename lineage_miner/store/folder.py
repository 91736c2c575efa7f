"""A store in a folder on this machine: one writer at a time, and no litter."""

from __future__ import annotations

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lineage_miner.errors import StoreError
from lineage_miner.store.rows import TABLES, WORK_FOLDER


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    is_new = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        names = {entry.name for entry in folder.iterdir() if not entry.name.startswith(".")}
        handle = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise StoreError(f"{folder} cannot hold a store: {error.strerror}.") from None
    try:
        if names and not any((folder / name / "_delta_log").is_dir() for name in TABLES) and WORK_FOLDER not in names:
            raise StoreError(f"{folder} holds other files and is no store. Give --store a new or empty folder.")
        _lock(handle, folder)
        try:
            yield
        finally:
            shutil.rmtree(folder / WORK_FOLDER, ignore_errors=True)
            if is_new and not any(folder.iterdir()):
                folder.rmdir()
    finally:
        os.close(handle)


def _lock(handle: int, folder: Path) -> None:
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise StoreError(f"Another run is writing to {folder}. Wait for it to end.") from None
    except OSError:  # some mounted file systems have no locks; the scheduler must then keep runs apart
        return
