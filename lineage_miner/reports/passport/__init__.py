"""An asset's passport for a terminal, a wiki, a browser or a spreadsheet."""

from lineage_miner.reports.passport.forms import as_csv, as_html, as_markdown, terminal

__all__ = ["as_csv", "as_html", "as_markdown", "terminal"]
