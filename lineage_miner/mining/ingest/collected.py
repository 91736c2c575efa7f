"""Sources that are URLs: collecting them into a private folder that lasts as long as the run."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from lineage_miner.collect.collectors import collect, is_collected, shown
from lineage_miner.collect.folder import file_stem
from lineage_miner.config import Config, Source
from lineage_miner.core.errors import StoreError
from lineage_miner.core.model import micros
from lineage_miner.mining.summary import Progress
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among
from lineage_miner.store.tables import LISTINGS, CommitRow

_ON_DRIVER = "lineage-miner-driver-"


def is_only_on_driver(path: str) -> bool:
    """Whether a cluster's driver has collected a file, where no executor can open it."""
    return Path(path).parent.parent.name.startswith(_ON_DRIVER)


@contextmanager
def collected(
    config: Config, open_store: Callable[[], StoreReader], progress: Progress, *, on_cluster: bool = False
) -> Iterator[Config]:
    """The configuration with a folder in place of each URL. Of any history, it has what the store lacks."""
    if not (places := [place for place in (*config.sources, *config.catalogs) if is_collected(place.path or "")]):
        yield config
        return
    try:
        store = open_store()
        mined = [Path(file).name for file in store.select("files", ["file"])["file"].to_pylist()]
        rows = store.select("table_histories", CommitRow._fields[:-2], [Among("kind", LISTINGS)]).to_pylist()
        listings = [CommitRow(**row | {"at": micros(row["at"])}) for row in rows]
    except StoreError:
        mined, listings = [], []
    with tempfile.TemporaryDirectory(prefix=_ON_DRIVER if on_cluster else "lineage-miner-") as temporary:
        folders: list[Source] = []
        for url, system in dict.fromkeys((place.path or "", place.system) for place in places):
            progress(f"Collecting {shown(url)}")
            folder = Path(temporary, file_stem(f"{shown(url)} {len(folders) + 1}"))
            collect(url, folder, mined=mined, listings=listings)
            folders.append(Source(str(folder), system=system))  # its files state all that other settings would
        yield replace(
            config,
            sources=(*(source for source in config.sources if source not in places), *folders),
            catalogs=tuple(catalog for catalog in config.catalogs if catalog not in places),
        )
