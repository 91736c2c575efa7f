"""Finding out what there is to read, before Spark starts."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import msgspec

from lineage_miner.attribution import Rule
from lineage_miner.config import Config, Input, Source, is_local, schema_of
from lineage_miner.core.errors import ConfigError, InputError, StoreError
from lineage_miner.core.model import content_id
from lineage_miner.core.secret_key import Key, find_key
from lineage_miner.declared.manual import DeclaredLineage
from lineage_miner.sources.catalogs import NO_COLUMNS
from lineage_miner.sources.detect import UNSEEN, Layout
from lineage_miner.sources.files import Files, code_among, layouts_of, local_path, local_signatures, matches
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.state import StoreState


class Found(NamedTuple):
    source: Input
    """A `Source`, unless it is named as a catalog export."""
    files: Files | None
    """None where only Spark can look."""
    signatures: dict[str, int]
    """The signature of each file, mined or not."""


@dataclass(frozen=True)
class Survey:
    config: Config
    sources: list[Found]
    catalogs: list[Found]
    declared: list[DeclaredLineage]
    key: Key
    warnings: tuple[str, ...] = ()
    """Each names a file that lies among the logs and is none."""


class MinedFiles(NamedTuple):
    rows: frozenset[tuple[int, ...]] = frozenset()
    """Signatures of files, each with the settings that its file was read with."""
    rules: tuple[Rule, ...] = ()

    def has(self, source: Input, signature: int) -> bool:
        return bool(self.rows) and (signature, settings_id(source, self.rules)) in self.rows


def settings_id(source: Input, rules: tuple[Rule, ...]) -> int:
    """A hash of all the settings that decide what reading a file gives."""
    settings = {key: value for key, value in asdict(source).items() if value and key not in ("path", "table", "jdbc")}
    patterns = sorted(
        {f"{rule.match.tag} {rule.match.comment}" for rule in rules if rule.match.tag or rule.match.comment}
    )
    return content_id(msgspec.json.encode([settings, patterns], order="sorted"))


def with_store(config: Config, *, on_cluster: bool = False) -> Config:
    """The configuration with its store checked and made absolute. A cluster resolves its own paths."""
    if not config.store:
        raise ConfigError("No store is named. Give --store DIR, or `store` in the configuration.")
    if schema_of(config.store) is not None and not on_cluster:
        raise ConfigError(f"{config.store} needs a cluster's catalog. Use the scripts in jobs/, or give a path.")
    return replace(config, store=str(local_path(config.store))) if is_local(config.store) and not on_cluster else config


def survey(config: Config, *, on_cluster: bool = False) -> Survey:
    config = with_store(config, on_cluster=on_cluster)
    store, key = config.store or "", find_key()
    mined = _mined_files(config, key)
    if not config.sources and not config.catalogs:
        raise ConfigError("No logs are named. Give a PATH, or `sources` in the configuration.")

    declared: list[DeclaredLineage] = []
    warnings: list[str] = []

    def look_at(place: Input) -> tuple[Files | None, dict[str, int]]:
        if place.path is None:
            return {Layout("table"): []}, {}
        if not is_local(place.path) or (on_cluster and not matches(place.path)):
            return None, {}
        signatures = local_signatures(place.path, store)
        done = {path for path, signature in signatures.items() if signature and mined.has(place, signature)}
        unread, code = [path for path in signatures if path not in done], set()
        if isinstance(place, Source) and place.format == "auto" and (code := set(code_among(unread))):
            from lineage_miner.declared.lineage import declared_lineage_in  # the parser is slow to load

            declared.extend(declared_lineage_in(sorted(code), place, key if key.lasts else None))
        files, others = layouts_of([path for path in unread if path not in code], place)
        is_empty = not (files or done or code)
        for path, error in others.items():
            if is_empty or not isinstance(place, Source) or path == os.path.normpath(local_path(place.path)):
                raise InputError(f"{path}: {error}")
            if error.may_be_one:  # its task makes it a gap
                files.setdefault(UNSEEN, []).append(path)
            else:
                warnings.append(f"{path} is passed over: {error}")
        if is_empty:
            cause = "there is nothing to read here: no files, or only empty ones."
            raise InputError(f"{place.path}: {cause if isinstance(place, Source) else NO_COLUMNS}")
        return files, {path: signature for path, signature in signatures.items() if signature}

    sources = [Found(source, *look_at(source)) for source in config.sources]
    catalogs = [Found(catalog, *look_at(catalog)) for catalog in config.catalogs]
    return Survey(config, sources, catalogs, declared, key, tuple(warnings))


def _mined_files(config: Config, key: Key) -> MinedFiles:
    """The files that the store has, if it can be read without Spark. They then need not even be opened."""
    try:
        reader = StoreReader(config.store) if config.store and is_local(config.store) else None
        if reader is None:
            return MinedFiles()
        files = reader.select("files", ["fingerprint", "settings"])
    except StoreError:
        return MinedFiles()
    state = msgspec.json.decode(reader.published["state"] or "{}", type=StoreState).under(config)
    key.check_opens(state.salt_key)
    return MinedFiles(frozenset(zip(*(column.to_pylist() for column in files.columns), strict=True)), state.rules)
