-- Exports BigQuery's recent jobs for mining. Run it nightly in each project and region that runs jobs, with the right
-- to list all of them. Written from the documented columns; not yet run on BigQuery.
--
-- The audit log tells more: the files of loads and extracts, whether a destination was replaced, and reads with no job.
-- The files hold statement text with its literals: guard the bucket as you would the data.

EXPORT DATA OPTIONS (uri = 'gs://example-logs/bigquery/jobs-*.json', format = 'JSON', overwrite = TRUE) AS
WITH recent AS (
    SELECT *
    FROM `region-us`.INFORMATION_SCHEMA.JOBS
    -- Each export overlaps the last, since a job may still be running. A job is counted once.
    WHERE creation_time >= TIMESTAMP_SUB(CURRENT_TIMESTAMP(), INTERVAL 2 DAY)
)
SELECT
    job.project_id,
    job.job_id,
    job.parent_job_id,
    job.session_info.session_id,
    job.creation_time,
    job.start_time,
    job.user_email,
    job.job_type,
    job.statement_type,
    job.query,
    job.state,
    job.error_result,
    job.destination_table,
    job.dml_statistics,
    job.referenced_tables,
    IF(ARRAY_LENGTH(job.labels) > 0, job.labels, script.labels) AS labels
FROM recent AS job
LEFT JOIN recent AS script ON script.job_id = job.parent_job_id;
