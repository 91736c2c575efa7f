-- Exports ClickHouse's recent statements for mining. Run it nightly on each server:
--     clickhouse-client --queries-file clickhouse_query_log.sql > query_log.jsonl
--
-- The file holds statement text with its literals: guard it as you would the data.

SELECT
    type,
    -- A time with no zone is read as UTC.
    toTimeZone(query_start_time_microseconds, 'UTC') AS query_start_time_microseconds,
    query_id,
    query,
    query_kind,
    current_database,
    user,
    client_name,
    http_user_agent,
    log_comment,
    written_rows,
    tables
FROM system.query_log
-- Each export overlaps the last. A statement is counted once.
WHERE event_date >= yesterday() AND type != 'QueryStart' AND is_initial_query
FORMAT JSONEachRow
