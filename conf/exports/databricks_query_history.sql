-- Databricks' recent statements, each with the lineage that Unity Catalog recorded for it. Save the result as Parquet
-- or JSON, or make it a view and name that as a source's `table`. Written from the documented columns; not yet run on
-- Databricks.
--
-- It covers SQL warehouses and serverless compute. For other clusters, add databricks_lineage.sql or their event logs.

WITH links AS (
    SELECT statement_id, direct_access, source_table_full_name, source_path, source_column_name,
           target_table_full_name, target_path, target_type, target_column_name
    FROM system.access.column_lineage
    WHERE event_date >= current_date() - 3
    UNION
    SELECT statement_id, direct_access, source_table_full_name, source_path, NULL,
           target_table_full_name, target_path, target_type, NULL
    FROM system.access.table_lineage
    WHERE event_date >= current_date() - 3
),
stated AS (
    SELECT statement_id, collect_list(struct(links.*)) AS lineage FROM links GROUP BY statement_id
)
SELECT statement_id, session_id, start_time, executed_by, client_application, execution_status, statement_text,
       query_source, query_tags, written_rows, lineage
FROM system.query.history
LEFT JOIN stated USING (statement_id)
-- Rows arrive late, so each export overlaps the last. A statement is counted once.
WHERE end_time >= current_date() - 2
