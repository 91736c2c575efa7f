"""The collector for `lake+URI`: the histories of the Delta and Iceberg tables under a folder or a bucket."""

from __future__ import annotations

from functools import partial

from lineage_miner.assets.locations import cleaned
from lineage_miner.collect import delta_history
from lineage_miner.collect.folder import Folder
from lineage_miner.collect.histories import Histories, History
from lineage_miner.collect.lake_folders import ICEBERG_FILE, ICEBERG_FOLDER, LakeFolder, TableFolder, metadata_number
from lineage_miner.core.errors import ConfigError, InputError
from lineage_miner.core.model import Time
from lineage_miner.store.tables import CommitRow

_NO_EXTRA = 'In the folder of lineage-miner, run: pip install ".[iceberg]"'
OF_HUDI = History([], problem="it is a Hudi table, whose timeline is not read", remedy="Check its writers by hand.")


def collect(url: str, folder: Folder) -> None:
    uri = url.strip().partition("+")[2]
    try:
        lake = LakeFolder(uri)
        tables = list(lake.tables())
    except ConfigError:
        raise
    except Exception as error:  # whose text may quote a request with its signature
        raise InputError(
            f"{cleaned(uri)} cannot be listed ({type(error).__name__}). Check that it is there, and for a bucket "
            "the credentials in the environment, as docs/guides/collect.md shows."
        ) from None
    histories, root = Histories(folder, f"lake {lake.location()}"), f"{lake.location()}/"
    if not tables:  # rather than note that all are gone, as they are not where a disk is not mounted
        raise InputError(f"{lake.location()} has no Delta, Iceberg or Hudi table, at any depth.")
    for table, history in zip(tables, lake.each(partial(read, lake, histories.known), tables), strict=True):
        histories.add(lake.location(table.path), table.format or "folder", history)
    closed = tuple(f"{lake.location(table.path)}/" for table in tables if not table.format)
    unseen = histories.known.keys() - {lake.location(table.path) for table in tables}
    histories.note_gone(sorted(it for it in unseen if it.startswith(root) and not it.startswith(closed)))
    histories.write()


def read(lake: LakeFolder, known: dict[str, CommitRow], table: TableFolder) -> History | None:
    """What is new in one table's history, or why that cannot be told. None if nothing is."""
    last = known.get(lake.location(table.path))
    last = last if last and last.format == table.format else None
    try:
        if table.format == "delta":
            return delta_history.history(lake, table.path, last)
        if table.format == "iceberg":
            return _of_iceberg(lake, table.path, last)
    except ImportError:
        return History([], problem="it is an Iceberg table, and pyiceberg is not installed", remedy=_NO_EXTRA)
    except Exception as error:  # each kind of storage has its own
        return History([], problem=f"its files cannot be read ({type(error).__name__})")
    return OF_HUDI if table.format == "hudi" else History([], problem="this folder cannot be listed")


def _of_iceberg(lake: LakeFolder, path: str, known: CommitRow | None) -> History | None:
    folder = f"{path}{ICEBERG_FOLDER}/"
    files = [
        (metadata_number(it.name), it.modified, it) for it in lake.listing(folder)[1] if ICEBERG_FILE.fullmatch(it.name)
    ]
    # A table that was made again counts from the start, beside the files of the one before it.
    latest = sorted({max(files)[2], max(files, key=lambda each: (each[1], each[0]))[2]})
    since, _, marked = ((known and known.mark) or "").partition(" ")
    if marked == (mark := ", ".join(map(str, latest))):
        return None
    from lineage_miner.collect import iceberg_history  # which takes the extra

    contents = {file.name: lake.read(folder + file.name) for file in latest}
    blank = CommitRow(lake.location(path), "iceberg", "commit", Time(0))
    history = iceberg_history.history(blank, contents, int(since) if marked and since.isdecimal() else 0)
    return history._replace(mark=f"{history.mark} {mark}")
