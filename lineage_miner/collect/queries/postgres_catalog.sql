-- The catalog of one database, for PostgreSQL 12 and later. It needs a login, and no grant on any table.
-- `lineage-miner collect` runs it. To export by hand:
--
--     psql --csv --dbname shop --file postgres_catalog.sql > shop_catalog.csv
--
-- That file contains definitions with their literals: guard it as you would the data.

WITH RECURSIVE relations AS NOT MATERIALIZED (
    SELECT c.oid, c.relkind, c.relowner, c.reloftype, c.relispartition, c.relpartbound, n.nspname, c.relname
    FROM pg_class AS c
    JOIN pg_namespace AS n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm') AND n.nspname <> 'information_schema' AND n.nspname !~ '^pg_'
),

-- What blocks a drop, less what the definitions below show. Each gives two objects: the dependent and what it needs.
-- From both, this goes up to all with which they would be dropped, as from a sequence to its column.
dropped_with (classid, objid, objsubid, is_needed, class, id, position) AS (
    SELECT d.classid, d.objid, d.objsubid, side.*
    FROM pg_depend AS d,
        LATERAL (
            VALUES (true, d.refclassid, d.refobjid, d.refobjsubid), (false, d.classid, d.objid, d.objsubid)
        ) AS side
    WHERE d.deptype = 'n' AND d.refclassid IN ('pg_class'::regclass, 'pg_type'::regclass)
        AND d.refobjid >= 16384  -- not built in
        AND CASE d.classid
            WHEN 'pg_class'::regclass THEN d.refclassid = d.classid  -- a child or a generated column
            WHEN 'pg_rewrite'::regclass THEN (
                SELECT ev_enabled <> 'D' AND strpos(ev_action::text, format(':relid %s ', d.refobjid)) > 0
                FROM pg_rewrite WHERE oid = d.objid
            )
            WHEN 'pg_policy'::regclass THEN (
                SELECT polrelid = d.refobjid OR strpos(concat(polqual, polwithcheck), format(':relid %s ', d.refobjid)) > 0
                FROM pg_policy WHERE oid = d.objid
            )
            WHEN 'pg_trigger'::regclass THEN (
                SELECT tgenabled <> 'D' AND tgrelid = d.refobjid FROM pg_trigger WHERE oid = d.objid
            )
            WHEN 'pg_attrdef'::regclass THEN (
                SELECT adrelid = d.refobjid OR NOT attislocal
                FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE oid = d.objid
            )
            -- A foreign key does not name the partitions of its target, nor the columns that a key only includes.
            WHEN 'pg_constraint'::regclass THEN (
                SELECT k.confrelid = coalesce(parent.confrelid, k.confrelid) AND i.indnatts = i.indnkeyatts
                FROM pg_constraint AS k
                JOIN pg_index AS i ON i.indexrelid = k.conindid
                LEFT JOIN pg_constraint AS parent ON parent.oid = k.conparentid
                WHERE k.oid = d.objid
            )
        END IS NOT TRUE
    UNION
    SELECT w.classid, w.objid, w.objsubid, w.is_needed, d.refclassid, d.refobjid, d.refobjsubid
    FROM dropped_with AS w
    JOIN pg_depend AS d ON (d.classid, d.objid) = (w.class, w.id) AND d.deptype IN ('a', 'i')
),

blocked (id, position, blocker) AS (
    SELECT id, part, pg_describe_object(classid, objid, objsubid)
    FROM dropped_with, LATERAL (VALUES (position), (0)) AS parts (part)
    WHERE class = 'pg_class'::regclass
    GROUP BY id, part, classid, objid, objsubid
    HAVING bool_and(is_needed)
    UNION ALL
    SELECT objid, 0, pg_describe_object(refclassid, refobjid, 0)
    FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e'
    UNION ALL
    SELECT oid, attnum, 'type ' || reloftype::regtype
    FROM relations JOIN pg_attribute ON attrelid = oid WHERE reloftype <> 0 AND attnum > 0 AND NOT attisdropped
),

-- Checks and defaults matter where they call a function that is not built in, since it may read a table.
callers AS NOT MATERIALIZED (
    SELECT classid, objid FROM pg_depend WHERE refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass)
),

attachments (id, object_type, object_name, column_name, definition) AS (
    SELECT tgrelid, 'trigger', tgname::text, NULL::text, pg_get_triggerdef(t.oid)
    FROM pg_trigger AS t
    WHERE tgenabled <> 'D' AND NOT tgisinternal AND NOT EXISTS (  -- a partition's copy of its parent's trigger
        SELECT FROM pg_depend AS d JOIN pg_trigger AS parent ON parent.oid = d.refobjid
        WHERE (d.classid, d.objid, d.deptype) = (t.tableoid, t.oid, 'P') AND parent.tgenabled <> 'D'
    )
    UNION ALL
    SELECT ev_class, 'rule', rulename, NULL, pg_get_ruledef(oid)
    FROM pg_rewrite WHERE rulename <> '_RETURN' AND ev_enabled <> 'D'
    UNION ALL
    SELECT polrelid, 'policy', polname, NULL, concat(
        format('CREATE POLICY %I ON %s FOR ', polname, polrelid::regclass),
        '{"r": "SELECT", "a": "INSERT", "w": "UPDATE", "d": "DELETE", "*": "ALL"}'::json ->> polcmd::text,
        ' USING (' || pg_get_expr(polqual, polrelid) || ')',
        ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')'
    )
    FROM pg_policy
    UNION ALL
    SELECT conrelid, 'constraint', conname, NULL,
        format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid))
    FROM pg_constraint
    WHERE conparentid = 0
        AND (contype IN ('p', 'u', 'f') OR contype = 'c' AND (tableoid, oid) IN (SELECT * FROM callers))
    UNION ALL
    SELECT indrelid, 'index', relname, NULL, pg_get_indexdef(indexrelid)
    FROM pg_index JOIN pg_class AS i ON i.oid = indexrelid WHERE (i.tableoid, i.oid) IN (SELECT * FROM callers)
    UNION ALL
    SELECT adrelid, 'generated_column', attname, attname, format(
        'ALTER TABLE %s ADD COLUMN %I %s GENERATED ALWAYS AS (%s) %s', adrelid::regclass, attname,
        format_type(atttypid, atttypmod), pg_get_expr(adbin, adrelid),
        CASE attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END
    )
    FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE attgenerated <> ''
    UNION ALL
    SELECT adrelid, 'default', attname, attname,
        format('ALTER TABLE %s ALTER COLUMN %I SET DEFAULT %s', adrelid::regclass, attname, pg_get_expr(adbin, adrelid))
    FROM pg_attrdef AS d JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
    WHERE attgenerated = '' AND (d.tableoid, d.oid) IN (SELECT * FROM callers)
    UNION ALL
    SELECT refobjid, 'sequence', relname, attname,
        format('ALTER SEQUENCE %s OWNED BY %s.%I', objid::regclass, refobjid::regclass, attname)
    FROM pg_depend AS d
    JOIN pg_class AS s ON (s.tableoid, s.oid, s.relkind) = (d.classid, d.objid, 'S') AND d.refclassid = d.classid
    JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
    UNION ALL
    SELECT inhrelid, CASE WHEN relispartition THEN 'partition' ELSE 'child' END, relname, NULL, CASE
        WHEN relispartition THEN format(
            'ALTER TABLE %s ATTACH PARTITION %s %s', inhparent::regclass, inhrelid::regclass, pg_get_expr(relpartbound, 0)
        )
        ELSE format('ALTER TABLE %s INHERIT %s', inhrelid::regclass, inhparent::regclass)
    END
    FROM pg_inherits JOIN relations ON oid = inhrelid
    UNION ALL
    -- Only PostgreSQL 15 and later have lists of columns, which JSON lets the others pass over.
    SELECT id, 'publication', pubname, NULL, format('ALTER PUBLICATION %I ADD TABLE %s%s', pubname, id::regclass, (
        SELECT ' (' || string_agg(quote_ident(attname), ', ' ORDER BY attnum) || ')'
        FROM pg_publication_rel AS r, regexp_matches(to_jsonb(r) ->> 'prattrs', '\d+', 'g') AS listed, pg_attribute
        WHERE (prrelid, prpubid) = (id, p.oid) AND (attrelid, attnum) = (id, listed[1]::int)
    ))
    FROM pg_publication AS p, LATERAL (
        SELECT relid FROM pg_get_publication_tables(pubname)
        UNION SELECT prrelid FROM pg_publication_rel WHERE prpubid = p.oid
    ) AS published (id)
    UNION ALL
    SELECT id, 'dependency', blocker,
        (SELECT attname FROM pg_attribute WHERE (attrelid, attnum) = (id, position)), NULL
    FROM blocked
),

logging AS (
    SELECT unnest(ARRAY[
        'log_statement', 'log_min_duration_statement', 'log_min_duration_sample', 'log_statement_sample_rate',
        'log_transaction_sample_rate', 'pgaudit.log'
    ]) AS name
),

-- The value that holds in this database, and that of each role that has its own.
settings AS (
    SELECT DISTINCT ON (name, role) name, role, value
    FROM (
        SELECT name, NULL AS role, setting AS value, 0 AS precedence
        FROM pg_settings WHERE source NOT IN ('user', 'database user', 'client', 'session')
        UNION ALL
        SELECT split_part(pair, '=', 1), pg_get_userbyid(nullif(setrole, 0))::text, split_part(pair, '=', 2),
            1 + (setdatabase <> 0)::int
        FROM pg_db_role_setting, unnest(setconfig) AS pair
        WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
    ) AS candidates
    JOIN logging USING (name)
    ORDER BY name, role, precedence DESC
),

search_paths AS (
    SELECT pg_get_userbyid(nullif(setrole, 0))::text AS role, datname::text AS database, pair
    FROM pg_db_role_setting LEFT JOIN pg_database ON pg_database.oid = setdatabase, unnest(setconfig) AS pair
    WHERE pair LIKE 'search\_path=%' AND (setdatabase = 0 OR datname = current_database())
    UNION ALL
    -- The server's own, which shows only where nothing overrides it for this session.
    SELECT NULL, NULL, 'search_path=' || reset_val FROM pg_settings
    WHERE name = 'search_path' AND reset_val <> '' AND NOT EXISTS (
        SELECT FROM pg_db_role_setting, unnest(setconfig) AS pair
        WHERE pair = 'search_path=' || reset_val AND (setrole = 0 OR pg_get_userbyid(setrole) = session_user)
    )
),

things AS (
    SELECT 'database' AS object_type, NULL::text AS table_schema, NULL::text AS table_name,
        NULL::text AS object_name, NULL::text AS column_name, NULL::int AS ordinal_position, NULL::text AS data_type,
        NULL::text AS is_nullable, NULL::text AS owner, NULL::text AS comment, NULL::text AS definition
    UNION ALL
    SELECT 'setting', NULL, NULL, concat(name, ' for ' || role), NULL, NULL, NULL, NULL, role, value, NULL FROM settings
    UNION ALL
    SELECT 'search_path', NULL, NULL, role, NULL, NULL, NULL, NULL, NULL, NULL, concat(
        'ALTER ROLE ', coalesce(quote_ident(role), 'ALL'), ' IN DATABASE ' || quote_ident(database), ' SET ', pair
    ) FROM search_paths
    UNION ALL
    SELECT 'table', nspname, relname, NULL, NULL, NULL, NULL, NULL, pg_get_userbyid(relowner),
        obj_description(oid, 'pg_class'), CASE WHEN relkind <> 'r' THEN concat(
            'CREATE ', CASE relkind WHEN 'f' THEN 'FOREIGN ' END, 'TABLE ', oid::regclass, ' (', (
                SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum)
                FROM pg_attribute WHERE attrelid = relations.oid AND attnum > 0 AND NOT attisdropped
            ), ')', ' PARTITION BY ' || pg_get_partkeydef(oid), (
                SELECT format(' SERVER %I', srvname) || coalesce(' OPTIONS (' || (
                    SELECT string_agg(format('%I %L', option_name, option_value), ', ')
                    FROM pg_options_to_table(ftoptions)
                ) || ')', '')
                FROM pg_foreign_table JOIN pg_foreign_server AS s ON s.oid = ftserver WHERE ftrelid = relations.oid
            )
        ) END
    FROM relations WHERE relkind NOT IN ('v', 'm')
    UNION ALL
    SELECT 'column', nspname, relname, NULL, attname, row_number() OVER (PARTITION BY oid ORDER BY attnum)::int,
        format_type(atttypid, atttypmod), CASE WHEN attnotnull THEN 'NO' ELSE 'YES' END, NULL, description, NULL
    FROM relations
    JOIN pg_attribute ON attrelid = oid AND attnum > 0 AND NOT attisdropped
    LEFT JOIN pg_description ON (objoid, classoid, objsubid) = (oid, 'pg_class'::regclass, attnum)
    UNION ALL
    SELECT 'routine', nspname, NULL, proname, NULL, NULL, NULL, NULL, pg_get_userbyid(proowner), NULL, CASE
        WHEN prokind <> 'a' THEN pg_get_functiondef(p.oid)
        ELSE (
            SELECT format(
                'CREATE AGGREGATE %I.%I(%s) (SFUNC = %s, STYPE = %s%s)', nspname, proname,
                coalesce(nullif(pg_get_function_arguments(p.oid), ''), '*'), aggtransfn, aggtranstype::regtype,
                ', FINALFUNC = ' || nullif(aggfinalfn::oid, 0)::regproc
            )
            FROM pg_aggregate WHERE aggfnoid = p.oid
        )
    END
    FROM pg_proc AS p JOIN pg_namespace AS n ON n.oid = pronamespace
    WHERE p.oid >= 16384 AND nspname !~ '^pg_temp_'
    UNION ALL
    SELECT kind, nspname, NULL, name, NULL, NULL, NULL, NULL, NULL, NULL, definition
    FROM (
        SELECT tableoid, oid, 'operator', oprname::text, format('CREATE OPERATOR %s (FUNCTION = %s)', oprname, oprcode)
        FROM pg_operator
        UNION ALL
        SELECT tableoid, oid, 'cast', casttarget::regtype::text, format(
            'CREATE CAST (%s AS %s) WITH FUNCTION %s', castsource::regtype, casttarget::regtype, castfunc::regprocedure
        )
        FROM pg_cast
        UNION ALL
        SELECT tableoid, oid, 'domain', conname, format('ALTER DOMAIN %s ADD %s', contypid::regtype, pg_get_constraintdef(oid))
        FROM pg_constraint WHERE contypid <> 0
    ) AS implicit (class, id, kind, name, definition)
    JOIN pg_depend ON (classid, objid, refclassid) = (class, id, 'pg_proc'::regclass)
    JOIN pg_proc AS p ON p.oid = refobjid AND p.oid >= 16384 AND probin IS NULL
    JOIN pg_namespace AS n ON n.oid = pronamespace
    WHERE NOT EXISTS (SELECT FROM pg_depend AS e WHERE (e.classid, e.objid, e.deptype) = (p.tableoid, p.oid, 'e'))
    UNION ALL
    SELECT object_type, nspname, relname, object_name, column_name, NULL, NULL, NULL, NULL, NULL, definition
    FROM attachments JOIN relations ON oid = id
),

-- Printing a view locks its tables, and a server has room for only so many locks. So `collect` reads in pages.
page AS (
    SELECT coalesce(current_setting('lineage_miner.page', true)::int, 0) AS number,
        coalesce(current_setting('lineage_miner.pages', true)::int, 1) AS pages
),

things_and_views AS (
    SELECT * FROM things WHERE (SELECT number FROM page) = 0
    UNION ALL
    SELECT replace(kind, ' ', '_'), nspname, relname, NULL, NULL, NULL, NULL, NULL, pg_get_userbyid(relowner),
        obj_description(oid, 'pg_class'), format('CREATE %s %s AS', upper(kind), oid::regclass) || pg_get_viewdef(oid)
    FROM relations JOIN (VALUES ('v', 'view'), ('m', 'materialized view')) AS kinds (letter, kind) ON relkind = letter::"char"
    WHERE oid::bigint % (SELECT pages FROM page) = (SELECT number FROM page)
)

SELECT
    'postgres' AS engine,
    concat(coalesce(host(inet_server_addr()), '127.0.0.1'), ':', current_setting('port')) AS server,
    to_char(now() AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"') AS exported_at,
    count(*) OVER () AS export_rows,
    object_type, current_database() AS table_catalog, table_schema, table_name, object_name, column_name,
    ordinal_position, data_type, is_nullable, owner, comment, definition
FROM things_and_views
-- This runs first. With no search path, definitions name the schema of everything.
WHERE (SELECT set_config('search_path', '', true)) = '';
