"""The Spark job: logs to statements, shapes to effects, effects to edges and reads. DataFrame API only."""
