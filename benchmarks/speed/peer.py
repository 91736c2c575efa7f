"""DataHub's SqlParsingAggregator on a log, at its best. Runs in its own environment, and prints its costs as JSON.

As in its BigQuery connector, statements first go through its fast fingerprint, and the aggregator sees one of each,
with a count. They are held in memory, where the connector uses SQLite, and queries are not formatted.
"""

import json
import os
import sys
import time
from datetime import datetime, timezone

os.environ["DATAHUB_TELEMETRY_ENABLED"] = "false"  # it is read on import

from datahub.ingestion.source.usage.usage_common import BaseUsageConfig
from datahub.metadata.urns import CorpUserUrn
from datahub.sql_parsing.sql_parsing_aggregator import ObservedQuery, SqlParsingAggregator
from datahub.sql_parsing.sqlglot_utils import get_query_fingerprint


def distinct_queries(file: str) -> list[ObservedQuery]:
    queries: dict[str, ObservedQuery] = {}
    with open(file) as lines:  # noqa: PTH123
        for row in map(json.loads, lines):
            fingerprint = get_query_fingerprint(row["QUERY_TEXT"], "snowflake", fast=True)
            if known := queries.get(fingerprint):
                known.usage_multiplier += 1
                continue
            at, user = datetime.fromisoformat(row["START_TIME"]), CorpUserUrn(row["USER_NAME"])
            session, place = str(row["SESSION_ID"]), (row["DATABASE_NAME"], row["SCHEMA_NAME"])
            queries[fingerprint] = ObservedQuery(row["QUERY_TEXT"], session, at, user, *place, fingerprint)
    return list(queries.values())


def aggregate(queries: list[ObservedQuery]) -> int:
    """Give the number of table edges."""
    times = [query.timestamp.astimezone(timezone.utc) for query in queries]
    aggregator = SqlParsingAggregator(
        platform="snowflake",
        generate_usage_statistics=True,
        usage_config=BaseUsageConfig(start_time=min(times).replace(hour=0, minute=0, second=0, microsecond=0)),
        format_queries=False,
    )
    for query in queries:
        aggregator.add(query)
    return sum(len(getattr(change.aspect, "upstreams", ())) for change in aggregator.gen_metadata())


def main() -> None:
    start = time.process_time()
    queries = distinct_queries(sys.argv[1])
    fingerprinted = time.process_time()
    edges = aggregate(queries)
    costs = {"start": start, "statements": fingerprinted - start, "shapes": time.process_time() - fingerprinted}
    print(json.dumps({"seconds": costs, "fingerprints": len(queries), "edges": edges}))


if __name__ == "__main__":
    main()
