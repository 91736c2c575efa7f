# Settings for `lineage-miner mine --conf FILE` and `jobs/mine_lineage.py --conf FILE`.
# Every key is described in docs/reference/logs.md. Relative paths start from this file's folder.

# The folder or URI of the Delta store. Under jobs/ it may be a schema in the catalog, as in schema://main.lineage.
store: ../lineage

# Where statements come from. Each entry has exactly one of `path`, `table` and `jdbc`.
sources:
  # A file, a folder or a glob. Each file's format is detected, so `path` alone is often enough.
  - path: /var/log/postgresql/postgresql*
    # log_line_prefix: "%m [%p] %q%u@%d "  # only if it cannot be guessed
    # timezone: Asia/Kolkata               # for times with no zone, or an ambiguous one such as IST
    # system: eu                           # to tell it from another PostgreSQL server
    # schema: mart, public                 # the search path that sessions start with

  # A live database, whose catalog is collected in each run. The password comes from PGPASSWORD or ~/.pgpass.
  # - path: postgresql://lineage@db.example.com/shop

  # Snowflake's history, as exports/snowflake_query_history.sql unloads it.
  # - path: s3a://example-logs/snowflake/query_history/
  #   format: snowflake

  # Other engines' logs, and OpenLineage events, are detected too. exports/ has a query or the settings for each.
  # - path: /srv/exports/trino/

  # Any table of statements in Spark's catalog, with the columns that are not found by name.
  # - table: ops.gateway.statements
  #   format: generic
  #   dialect: trino
  #   database: hive
  #   columns: {text: body, time: submitted, account: principal, status: result}
  #   success_values: [FINISHED]
  #   max_text_length: 65535               # text this long was cut, and becomes a gap

  # The result of a query. Under `lineage-miner mine`, list the driver's jar in `spark.jars`.
  # - jdbc:
  #     url: jdbc:postgresql://db.example.com/ops
  #     query: select started_at, login, sql_text, status from statements where started_at > current_date - 2
  #     user: lineage
  #     password_env: LINEAGE_DB_PASSWORD  # the name of the variable, never the password
  #   dialect: postgres

# Exports of information_schema.columns, made with the queries in exports/. They expand `SELECT *`
# and place unqualified columns for tables whose DDL is not in the log.
catalogs:
  # - path: /srv/exports/columns.csv
  #   dialect: postgres                    # needed only if the logs are in several dialects

# Rules that name the workloads behind an account. The first that matches wins; docs/guides/consumers.md has the rest.
# consumers:
#   - name: "report:{report}"
#     match: {account: REPORTING_SVC, tag: "report={report};*"}

# Rules that make two names one asset, fold dated tables, or leave assets out; see docs/guides/systems.md.
# assets:
#   aliases: [{name: "hive.*", means: "spark_catalog.*"}]
#   fold: [raw.events_#]
#   exclude: [sandbox.*]

# What you know and the store cannot see. An answer that rests on an entry quotes it; see docs/guides/inconclusive.md.
# `that` is plain_table, uses_no_other_table, has_no_other_dependents, is_fully_logged or names_nothing_else.
# assume:
#   - {that: plain_table, of: [prod.raw.*], reason: "The loader makes these, and it makes only tables."}
#   - {that: uses_no_other_table, of: [to_eur, dynamic_sql_3fa4c2d1], reason: "Both were read on 2026-04-02."}

# How many days the store keeps old versions, and single statements; see docs/guides/upkeep.md.
# retention: {version_days: 400, statement_days: 90}

# `mine` publishes, and then exits with 1, if less of its new statements is understood, or a source's last one is older.
# alarms: {coverage_floor: 0.95, max_quiet_hours: 36}

# The Spark session that `lineage-miner mine` starts. Under spark-submit this section is not used.
spark:
  driver_memory: 2g
  # jars: [jars/delta-spark.jar, jars/delta-storage.jar]
  # settings:
  #   spark.local.dir: /scratch
