"""Delta and Iceberg tables that their own libraries write, with no JVM."""

import json

import pyarrow as pa
from deltalake import write_deltalake
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io import load_file_io
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.serializers import ToOutputFile
from pyiceberg.table import CommitTableResponse, Table
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.table.update import update_table_metadata

ROWS = pa.table({"id": [1, 2, 3], "email": ["hunter2@example.com", "b", "c"]})


def delta_commit(folder, rows=ROWS, mode="append", **options):
    write_deltalake(folder, rows, mode=mode, **options)
    return folder


class _Folder(NoopCatalog):
    """A catalog that only writes each table's next metadata file."""

    def commit_table(self, table, requirements, updates):
        metadata = update_table_metadata(table.metadata, updates, metadata_location=table.metadata_location)
        number = int(table.metadata_location.rpartition("/")[2][:5]) + 1
        return CommitTableResponse(metadata=metadata, metadata_location=_written(metadata, number))


def _written(metadata, number):
    file = f"{metadata.location}/metadata/{number:05}-{metadata.table_uuid}.metadata.json"
    ToOutputFile.table_metadata(metadata, load_file_io().new_output(file))
    return file


def iceberg_table(folder, schema=ROWS.schema):
    fields = _Folder._convert_schema_if_needed(schema)
    metadata = new_table_metadata(fields, UNPARTITIONED_PARTITION_SPEC, UNSORTED_SORT_ORDER, f"file://{folder}", {})
    return Table(("s", folder.name), metadata, _written(metadata, 0), load_file_io(), _Folder("folder"))


def iceberg_commit(table, rows=ROWS):
    table.append(rows)
    return table


def dated(folder, at, **info):
    """Move a Delta table's last commit to a time, in microseconds, and have it say more of itself."""
    file = max((folder / "_delta_log").glob("*.json"))
    actions = [json.loads(line) for line in file.read_text().splitlines()]
    for action in (action for action in actions if "commitInfo" in action):
        action["commitInfo"] |= {"timestamp": at // 1000, **info}
    file.write_text("".join(f"{json.dumps(action)}\n" for action in actions))
    return folder
