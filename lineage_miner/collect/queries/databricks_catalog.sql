-- The Unity Catalog of a Databricks workspace, as `lineage-miner collect` reads it. By hand, download all rows as CSV.
-- The login needs USE CATALOG, USE SCHEMA, SELECT and EXECUTE on each catalog. Written from the documented columns; not
-- yet run on Databricks.
--
-- The text of a view may be given only to its owner. `collect` asks SHOW CREATE TABLE for each that is left empty.
-- If the workspace refuses a part that is marked optional, `collect` leaves it out and reports it as missing.
-- hive_metastore has no information schema: export it with jobs/collect_catalog.py.

WITH granted AS (
    SELECT catalog_name, replace(privilege_type, '_', ' ') AS privilege
    FROM system.information_schema.catalog_privileges
    WHERE grantee = current_user() OR is_account_group_member(grantee)
    UNION
    SELECT catalog_name, 'ALL PRIVILEGES'
    FROM system.information_schema.catalogs
    WHERE catalog_owner = current_user() OR is_account_group_member(catalog_owner)
),
-- The information schema leaves out, with no error, all on which the login has no privilege.
own_catalogs AS (
    SELECT
        c.catalog_name,
        count(*) FILTER (WHERE privilege = 'ALL PRIVILEGES') > 0
            OR count(*) FILTER (WHERE privilege IN ('USE CATALOG', 'USE SCHEMA', 'SELECT', 'EXECUTE')) = 4 AS is_whole
    FROM system.information_schema.catalogs AS c
    LEFT JOIN granted AS g ON g.catalog_name = c.catalog_name
    WHERE c.catalog_name NOT IN ('system', 'samples', 'hive_metastore', '__databricks_internal')
    GROUP BY c.catalog_name
),
parameter_lists AS (
    SELECT
        specific_catalog, specific_schema, specific_name,
        array_join(transform(sort_array(collect_list(named_struct(
            'place', ordinal_position, 'text', concat('`', replace(parameter_name, '`', '``'), '` ', full_data_type)
        ))), p -> p.text), ', ') AS list
    FROM system.information_schema.parameters
    GROUP BY specific_catalog, specific_schema, specific_name
),
-- optional: the keys
key_lists AS (
    SELECT
        constraint_catalog, constraint_schema, constraint_name, table_catalog, table_schema, table_name,
        array_join(transform(sort_array(collect_list(named_struct(
            'place', coalesce(position_in_unique_constraint, ordinal_position),
            'text', concat('`', replace(column_name, '`', '``'), '`')
        ))), k -> k.text), ', ') AS list
    FROM system.information_schema.key_column_usage
    GROUP BY constraint_catalog, constraint_schema, constraint_name, table_catalog, table_schema, table_name
),
-- end
objects (object_type, db, sch, tbl, object_name, column_name, comment, definition) AS (
    SELECT 'database', catalog_name, NULL, NULL, NULL, NULL, NULL, NULL
    FROM own_catalogs
    WHERE is_whole

    UNION ALL
    SELECT
        'missing', catalog_name, NULL, NULL, concat('part of the catalog ', catalog_name), NULL,
        concat(
            'Have its owner run: GRANT USE CATALOG, USE SCHEMA, SELECT, EXECUTE ON CATALOG `', catalog_name, '` TO `',
            current_user(), '`'
        ),
        NULL
    FROM own_catalogs
    WHERE NOT is_whole

    UNION ALL
    SELECT
        'routine', routine_catalog, routine_schema, NULL, routine_name, NULL, NULL,
        concat(
            'CREATE ', routine_type, ' `', replace(routine_name, '`', '``'), '`(', coalesce(p.list, ''), ') ',
            CASE
                WHEN routine_type = 'PROCEDURE' THEN concat('LANGUAGE SQL AS ', routine_definition)
                WHEN routine_body <> 'SQL' THEN concat('RETURNS ', r.data_type, ' LANGUAGE PYTHON AS $$ $$')
                WHEN r.data_type LIKE 'TABLE%' THEN concat('RETURNS TABLE RETURN ', routine_definition)
                ELSE concat('RETURNS ', r.full_data_type, ' RETURN ', routine_definition)
            END
        )
    FROM system.information_schema.routines AS r
    LEFT JOIN parameter_lists AS p USING (specific_catalog, specific_schema, specific_name)

    UNION ALL
    SELECT
        'dependency', table_catalog, table_schema, table_name, concat('partitioning of ', table_name), column_name,
        NULL, NULL
    FROM system.information_schema.columns
    WHERE partition_index IS NOT NULL

    -- optional: the keys
    UNION ALL
    SELECT
        'constraint', k.table_catalog, k.table_schema, k.table_name, k.constraint_name, NULL, NULL,
        concat(
            'ALTER TABLE `', replace(k.table_name, '`', '``'), '` ADD CONSTRAINT `', k.constraint_name, '` ',
            if(r.constraint_name IS NULL, concat('PRIMARY KEY (', k.list, ')'), concat(
                'FOREIGN KEY (', k.list, ') REFERENCES `', p.table_catalog, '`.`', p.table_schema, '`.`', p.table_name,
                '` (', p.list, ')'
            ))
        )
    FROM key_lists AS k
    LEFT JOIN system.information_schema.referential_constraints AS r
        ON r.constraint_catalog = k.constraint_catalog AND r.constraint_schema = k.constraint_schema
        AND r.constraint_name = k.constraint_name
    LEFT JOIN key_lists AS p
        ON p.constraint_catalog = r.unique_constraint_catalog AND p.constraint_schema = r.unique_constraint_schema
        AND p.constraint_name = r.unique_constraint_name
    -- end

    -- optional: the row filters and column masks
    -- Each is given as a policy that calls its function, whose name is in full.
    UNION ALL
    SELECT
        'policy', table_catalog, table_schema, table_name, filter_name, NULL, NULL,
        concat(
            'CREATE POLICY `row filter` ON `', replace(table_name, '`', '``'), '` USING (`',
            replace(filter_name, '.', '`.`'), '`(', coalesce(target_columns, ''), '))'
        )
    FROM system.information_schema.row_filters

    UNION ALL
    SELECT
        'policy', table_catalog, table_schema, table_name, mask_name, NULL, NULL,
        concat(
            'CREATE POLICY `mask of ', column_name, '` ON `', replace(table_name, '`', '``'), '` USING (`',
            replace(mask_name, '.', '`.`'), '`(`', column_name, '`',
            coalesce(concat(', ', nullif(using_columns, '')), ''),
            '))'
        )
    FROM system.information_schema.column_masks
    -- end

    -- optional: the shares
    UNION ALL
    SELECT 'dependency', catalog_name, schema_name, table_name, concat('share ', share_name), NULL, NULL, NULL
    FROM system.information_schema.table_share_usage
    -- end
),
listed AS (
    SELECT
        CASE
            WHEN table_type IN ('MATERIALIZED_VIEW', 'STREAMING_TABLE') THEN 'materialized_view'
            WHEN table_type IN ('VIEW', 'METRIC_VIEW') THEN 'view'
            ELSE 'table'
        END AS object_type,
        table_catalog, table_schema, table_name, NULL AS object_name, NULL AS column_name, NULL AS ordinal_position,
        NULL AS data_type, NULL AS is_nullable, table_owner AS owner, comment, storage_path AS location,
        if(
            table_type IN ('VIEW', 'MATERIALIZED_VIEW'),
            concat(
                'CREATE ', replace(table_type, '_', ' '), ' `', replace(table_name, '`', '``'), '` AS ',
                nullif(view_definition, '')
            ),
            NULL
        ) AS definition
    FROM system.information_schema.tables
    LEFT JOIN system.information_schema.views USING (table_catalog, table_schema, table_name)

    UNION ALL
    SELECT
        'column', table_catalog, table_schema, table_name, NULL, column_name,
        row_number() OVER (PARTITION BY table_catalog, table_schema, table_name ORDER BY ordinal_position),
        full_data_type, is_nullable, NULL, comment, NULL, NULL
    FROM system.information_schema.columns

    UNION ALL
    SELECT object_type, db, sch, tbl, object_name, column_name, NULL, NULL, NULL, NULL, comment, NULL, definition
    FROM objects
)
SELECT /* lineage-miner collect */
    'databricks' AS engine,
    current_metastore() AS server,
    concat(date_format(to_utc_timestamp(current_timestamp(), current_timezone()), 'yyyy-MM-dd HH:mm:ss'), 'Z')
        AS exported_at,
    count(*) OVER () AS export_rows,
    listed.*
FROM listed
WHERE table_catalog IN (SELECT catalog_name FROM own_catalogs) AND coalesce(table_schema, '') <> 'information_schema';
