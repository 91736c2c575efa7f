"""The `lineage-miner` command."""

import typer

from lineage_miner.cli import (
    audit,
    demo,
    drift,
    explain,
    explore,
    export,
    history,
    infer,
    mining,
    passport,
    questions,
    upkeep,
)
from lineage_miner.cli.console import guarded

app = typer.Typer(
    help="Column-level lineage and readers, mined from query logs and Spark's plans.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (demo.demo, mining.mine, infer.infer, explain.explain):
    app.command(rich_help_panel="Mine")(command)
for question in (
    questions.upstream,
    questions.downstream,
    questions.consumers,
    questions.edges,
    passport.describe,
    explore.explore,
    infer.hints,
    questions.coverage,
    questions.gaps,
):
    app.command(rich_help_panel="Ask")(question)
for looking_back in (history.history, history.diff, history.why, history.schema, history.versions):
    app.command(rich_help_panel="Look back")(looking_back)
app.command(rich_help_panel="Ask")(export.export)
for check in (audit.audit, drift.drift):
    app.command(rich_help_panel="Audit")(check)
for chore in upkeep.COMMANDS:
    app.command(rich_help_panel="Look after the store")(chore)


def main() -> None:
    guarded(lambda: app(prog_name="lineage-miner"))
