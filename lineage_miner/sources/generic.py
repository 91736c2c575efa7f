"""Any table of statements, which includes DataHub's query file."""

from __future__ import annotations

import re

from lineage_miner.dialects import DIALECTS
from lineage_miner.sources.assets import dotted
from lineage_miner.sources.cells import Cells
from lineage_miner.sources.exports import Export
from lineage_miner.sources.records import Record
from lineage_miner.sql.stated import Feed, Stated, flow

_URN = re.compile(r"urn:li:dataset:\([^,]*,(.*),[^,]*\)")


def _with_listed_tables(record: Record, cells: Cells) -> Record:
    """DataHub's file may list the tables beside the text."""
    sources, targets = (
        [dotted(DIALECTS[record.dialect], _URN.sub(r"\1", str(name))) for name in cells.values(key)]
        for key in ("upstream_tables", "downstream_tables")
    )
    flows = [flow("add", target, map(Feed, sources)) for target in targets] or [flow("read", None, map(Feed, sources))]
    return record._replace(stated=Stated(tuple(flows))) if sources or targets else record


EXPORT = Export(
    "ansi",
    {
        "text": "query_text sql_text statement_text query sql statement text",
        "time": "start_time started_at query_start_time timestamp executed_at event_time time ts created_at end_time",
        "id": "query_id statement_id id",
        "sequence": "sequence seq",
        "connection": "session_id connection_id session connection",
        "account": "user_name user account executed_by login user_email",
        "role": "role_name role",
        "client": "application_name client_application client application app",
        "database": "database_name database catalog db default_db default_catalog",
        "schema": "schema_name schema default_schema search_path",
        "status": "execution_status status state outcome success succeeded",
        "error": "error_message error error_code",
        "dialect": "dialect",
        "tag": "query_tag query_tags tag tags labels query_label client_info log_comment",
        "workload": "query_source",
    },
    required=("text", "time"),
    counts=("rows_written", "written_rows", "rows_inserted rows_updated", "rows_affected"),
    extras="upstream_tables downstream_tables",
    refine=_with_listed_tables,
)
GENERIC = EXPORT.as_format("generic", lambda names: False)
