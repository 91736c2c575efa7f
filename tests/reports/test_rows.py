from rich.console import Console

from lineage_miner.reports.rows import as_csv, as_table


def test_log_text_is_no_formula_in_csv():
    assert as_csv([{"a": "=cmd()", "b": " +1", "c": "plain", "d": -1}], []) == "a,b,c,d\n'=cmd(),' +1,plain,-1\n"


def test_log_text_is_neither_markup_nor_an_escape_sequence_in_a_terminal():
    console = Console(record=True, width=80)
    console.print(as_table([{"name": "[bold]x\x1b[2J"}], ["name"]))
    assert r"[bold]x\x1b[2J" in console.export_text()
