"""Checks and lists all that can be before Spark starts, and then starts `infer`."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from lineage_miner.config import is_local
from lineage_miner.core.errors import ConfigError, InputError
from lineage_miner.core.secret_key import KEY_VARIABLE, Key, find_key, read_key
from lineage_miner.inference.lakes.tables import Table, local_files, tables_in
from lineage_miner.inference.settings import Lake, Settings, VerdictFile
from lineage_miner.mining.ingest.discover import with_store
from lineage_miner.mining.launch import cluster_session, locked, own_session
from lineage_miner.mining.summary import Progress
from lineage_miner.sources.files import local_path

if TYPE_CHECKING:
    from lineage_miner.inference.job import Outcome

_SMALL_BYTES = 200_000_000


@dataclass(frozen=True)
class Plan:
    settings: Settings
    key: Key
    verdicts: VerdictFile | None
    tables: list[Table]
    """Those in folders on this machine."""
    elsewhere: list[Lake]


def plan(settings: Settings, *, on_cluster: bool = False) -> Plan:
    settings = replace(settings, store=with_store(settings.config, on_cluster=on_cluster).store)
    if not settings.lakes:
        raise ConfigError("No tables are named. Give a LAKE, or `lakes` in the settings.")
    store = local_path(settings.store or "")
    key = _key(settings, store, is_here=is_local(settings.store or "") and (store.is_dir() or not on_cluster))
    tables, elsewhere = [], []
    for lake in dict.fromkeys(lake for lake in settings.lakes if lake.path):
        if is_local(lake.label) and (not on_cluster or local_path(lake.label).exists()):
            tables += _local_tables(lake, Path(os.path.normpath(local_path(lake.label))), store.resolve())
        else:
            elsewhere.append(lake)
    elsewhere += [lake for lake in settings.lakes if not lake.path]
    return Plan(settings, key, VerdictFile(settings.verdicts) if settings.verdicts else None, tables, elsewhere)


def _key(settings: Settings, store: Path, *, is_here: bool) -> Key:
    if settings.key_file:
        if (file := Path(settings.key_file).expanduser()).resolve().is_relative_to(store.resolve()):
            raise ConfigError(f"The key file {file} is inside the store, whose readers must not have it. Move it out.")
        return read_key(file)
    if not is_here and not os.environ.get(KEY_VARIABLE):  # or each night's machine would scan every table anew
        raise ConfigError(f"A store that is no local folder needs a hash key. Set {KEY_VARIABLE}, or give `key_file`.")
    return find_key()


def _local_tables(lake: Lake, root: Path, store: Path) -> list[Table]:
    if not root.is_dir():
        problem = (
            "this is a file. Give the folder in which each folder is a table" if root.exists() else "no such folder"
        )
        raise InputError(f"{lake.path}: {problem}.")
    return tables_in(replace(lake, path=str(root)), str(root), local_files(root, store))


def infer_locally(settings: Settings, progress: Progress, *, evaluate: bool = False, verbose: bool = False) -> Outcome:
    planned = plan(settings)
    is_small = (
        not planned.elsewhere and sum(file.size for table in planned.tables for file in table.files) < _SMALL_BYTES
    )
    with locked(store := planned.settings.store or "", must_exist=False):
        from lineage_miner.inference.job import infer  # only now, so that bad input is refused at once

        with own_session(store, settings.spark, progress, verbose=verbose, is_small=is_small) as spark:
            return infer(spark, planned, progress, evaluate=evaluate)


def infer_on_cluster(settings: Settings, progress: Progress, *, evaluate: bool = False) -> Outcome:
    planned = plan(settings, on_cluster=True)
    from lineage_miner.inference.job import infer

    with cluster_session(planned.settings.store or "") as spark:
        return infer(spark, planned, progress, evaluate=evaluate)
