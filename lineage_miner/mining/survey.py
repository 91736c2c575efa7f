"""Finding out what there is to read, before anything is written."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from lineage_miner.config import Config, Input, Source, is_local
from lineage_miner.errors import ConfigError
from lineage_miner.sources.catalogs import catalog_layout, catalog_places
from lineage_miner.sources.exports import export_format
from lineage_miner.sources.files import Files, local_files, local_path, matches
from lineage_miner.sources.layouts import Layout, log_layout


@dataclass(frozen=True)
class Survey:
    store: str
    sources: list[tuple[Source, Files | None]]
    """With no files where only Spark can look."""
    catalogs: list[tuple[Input, Files | None]]


def layout_finder(place: Input) -> Callable[[bytes], Layout | None]:
    return partial(log_layout, source=place) if isinstance(place, Source) else catalog_layout


def survey(config: Config, *, on_cluster: bool = False) -> Survey:
    """On a cluster, a path with no scheme that is not on this machine is left to the cluster's file system."""
    if not config.store:
        raise ConfigError("No store is named. Give --store DIR, or `store` in the configuration.")
    if not config.sources:
        raise ConfigError("No logs are named. Give a PATH, or `sources` in the configuration.")
    store = str(local_path(config.store)) if is_local(config.store) and not on_cluster else config.store

    def files(place: Input) -> Files | None:
        if place.path is None:
            return {Layout("table"): []}
        if not is_local(place.path) or (on_cluster and not matches(place.path)):
            return None
        check = partial(export_format, source=place) if isinstance(place, Source) else catalog_places
        return local_files(place.path, store, layout_finder(place), check)

    return Survey(store, [(s, files(s)) for s in config.sources], [(c, files(c)) for c in config.catalogs])
