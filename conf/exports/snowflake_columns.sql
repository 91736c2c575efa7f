-- The columns of every table and view in a Snowflake account, for `--catalog` or `catalogs`.
-- Download the result as CSV with its header. Written from the documented columns; not yet run on Snowflake.

SELECT table_catalog, table_schema, table_name, column_name, ordinal_position
FROM snowflake.account_usage.columns
WHERE deleted IS NULL  -- dropped and replaced tables keep their rows
ORDER BY table_catalog, table_schema, table_name, ordinal_position;
