"""The commands that freeze a release and verify it."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from lineage_miner.cli.asking import AsOf, Store, Version, close, inquire
from lineage_miner.cli.console import EXIT_FOUND, EXIT_INCONCLUSIVE, Format, FormatOption, note, show_rows
from lineage_miner.cli.files import Output, write
from lineage_miner.graph.times import minute
from lineage_miner.phrases import counted, listed
from lineage_miner.reports.rows import as_json

app = typer.Typer(help="Freeze what an asset was built from, and verify it later.", no_args_is_help=True)
_EXIT_CODES = {"unchanged": 0, "changed": EXIT_FOUND, "expired": EXIT_FOUND, "inconclusive": EXIT_INCONCLUSIVE}
_MOST_NAMED = 5


@app.command()
def freeze(
    name: Annotated[str, typer.Argument(help="A table, a model or any other asset.")],
    store: Store,
    output: Output = None,
    as_of: AsOf = None,
    version: Version = None,
) -> None:
    """Write what an asset was built from as JSON, with how far it can be reproduced."""
    from lineage_miner.answers import release

    inquiry = inquire(store, version, as_of)
    manifest = release.freeze(inquiry, name)
    write(as_json(manifest.to_dict()) + "\n", output)
    upstream, grading = len({state.asset for state in manifest.assets}) - 1, manifest.reproducibility
    note(f"Froze {manifest.asset} and {counted(upstream, 'upstream asset')} as {':'.join(manifest.id.values())}.")
    note(f"Reproducibility: {grading.grade}. {grading.meaning}")
    for limit in grading.limits:
        note("  " + ": ".join(filter(None, (listed(limit.assets, _MOST_NAMED), limit.detail))))
    close(inquiry)


@app.command()
def verify(
    file: Annotated[Path, typer.Argument(help="A manifest that `freeze` wrote.")],
    store: Store,
    keep_days: Annotated[
        int | None, typer.Option(metavar="N", help="How long your tables keep a version that is written over.")
    ] = None,
    format_: FormatOption = Format.TABLE,
    as_of: AsOf = None,
    version: Version = None,
) -> None:
    """Show what has changed or expired since. Exits with 0 if nothing, 1 if something, 3 if the logs cannot say."""
    from lineage_miner.answers import release

    manifest = release.read_manifest(file)
    result = release.verify(inquire(store, version, as_of), manifest, keep_days)
    if format_ is Format.JSON:
        print(as_json(result.to_dict()))
    else:
        show_rows(result.to_dict()["findings"], format_, release.Finding._fields)
    note(
        f"Verdict: {result.verdict}"
        + (f", by the logs up to {minute(result.logs_until)}." if result.logs_until else ".")
    )
    for doubt in result.doubts:
        note(f"note: {doubt}")
    if result.unwatched:
        note(f"note: No log writes {listed(result.unwatched, _MOST_NAMED)}, so a change there would not show.")
    raise typer.Exit(_EXIT_CODES[result.verdict])
