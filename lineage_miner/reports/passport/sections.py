"""What every form of a passport says, and in which order, so that they never disagree."""

from __future__ import annotations

from collections.abc import Iterator

from lineage_miner.graph.statements import excerpts
from lineage_miner.graph.times import minute
from lineage_miner.model import DECLARED, SQL_CODE
from lineage_miner.phrases import counted, listed
from lineage_miner.reports.passport.cells import NOT_KNOWN, NOTHING, Cell, Section, Sheet, cell, facts, several, when
from lineage_miner.reports.rows import Row

_MOST_CHANGES, _MOST_GAPS = 50, 20
_METHODS = {DECLARED: "declared", SQL_CODE: "in code only"}


def sheet(passport: Row) -> Sheet:
    sections = [
        _identity(passport),
        _dictionary(passport),
        _latest_run(passport["latest_run"], passport["freshness"]),
        _neighbours("Inputs", passport["inputs"], "The logs show nothing feeding it."),
        _logic(passport),
        _checks(passport["checks"]),
        _neighbours("Feeds", passport["feeds"], "The logs show nothing that it feeds."),
        _consumers(passport["consumers"]),
        _hints(passport),
        _changes(passport["changes"]),
        _statement(passport["latest_run"]),
        _gaps(passport["gaps"], passport["vague_gaps"], passport["caveats"]),
    ]
    shown = [section for section in sections if section.rows or section.note]
    return Sheet(cell(passport["description"]).text, list(_badges(passport)), shown)


def _badges(passport: Row) -> Iterator[Cell]:
    if passport["absent"]:
        yield Cell("Dropped" if passport["dropped_at"] else "Not there at that time", "bad")
    if (status := passport["freshness"]["status"]) != "unknown":
        yield Cell(status.capitalize(), "good" if status == "fresh" else "bad")
    if failed := sum(check["passed"] is False for check in passport["checks"]):
        yield Cell(f"{counted(failed, 'check')} failed", "bad")
    if any(edge["dormant"] for edge in passport["inputs"]):
        yield Cell("Dormant input", "warn")
    if passport["gaps"]:
        yield Cell(counted(len(passport["gaps"]), "gap"), "warn")


def _identity(passport: Row) -> Section:
    schema = passport["schema"]
    digest = schema["hash"] and f"{schema['hash']['algorithm']}:{schema['hash']['value']}"
    rows = [
        ("Type", cell((passport["type"] or "").replace("_", " "), otherwise=NOT_KNOWN)),
        ("Owner", cell(passport["owner"], "name", NOT_KNOWN)),
        ("Made by", several(passport["jobs"], otherwise=NOT_KNOWN)),
        ("First seen", when(passport["first_seen"])),
        ("Dropped", when(passport["dropped_at"], NOTHING)),
        ("Terms", several(passport["terms"])),
        ("Tags", several(passport["tags"])),
        ("Labels", several(passport["labels"], "label")),
        ("Schema hash", cell(digest, "code", NOT_KNOWN)),
    ]
    return facts("Identity", rows)


def _latest_run(run: Row | None, freshness: Row) -> Section:
    status = {"unknown": "not known"}.get(freshness["status"], freshness["status"])
    fresh = ("Freshness", cell(f"{status}: {freshness['reason']}"))
    if run is None:
        return facts("Latest run", [("When", NOT_KNOWN), fresh])
    count = run["rows_written"]
    rows = [
        ("When", when(run["at"])),
        ("Job", cell(run["job"] + (f" as {run['account']}" if run["account"] else ""), "name")),
        ("Id", cell(run["statement_id"], "code")),
        ("Commit", cell(run["commit"], "code", NOT_KNOWN)),
        ("Code", cell(" ".join(filter(None, (run["repository"], run["branch"], run["path"]))), "name")),
        ("Rows written", NOT_KNOWN if count is None else Cell(f"{count:,}")),
        ("Data version", cell(run["data_version"], "code", NOT_KNOWN)),
    ]
    return facts("Latest run", [*rows, fresh])


def _statement(run: Row | None) -> Section:
    rows = [[cell(run["statement"], "code")]] if run and run["statement"] else []
    return Section("Latest statement", ("Without its literals",), rows)


def _checks(checks: list[Row]) -> Section:
    results = {True: Cell("passed", "good"), False: Cell("failed", "bad"), None: NOT_KNOWN}
    rows = [
        [
            cell(each["check"], "name", NOT_KNOWN),
            results[each["passed"]],
            cell(each["column"], "code"),
            when(each["at"]),
        ]
        for each in sorted(checks, key=lambda each: each["passed"] is not False)
    ]
    return Section("Checks", ("Check", "Result", "Column", "When"), rows, "" if rows else "None is known.")


def _gaps(gaps: list[Row], vague: int, caveats: list[str]) -> Section:
    rows = [
        [
            cell(gap["reason"].replace("_", " ").capitalize()),
            cell(gap["detail"], "name"),
            cell(counted(gap["statements"], "statement") if gap["statements"] else None),
            cell(gap["remedy"]),
        ]
        for gap in gaps[:_MOST_GAPS]
    ]
    notes = [f"{counted(len(gaps) - len(rows), 'more gap')} may name it."] * (len(gaps) > len(rows))
    notes += [f"The store has {counted(vague, 'gap')} that could concern any asset."] * bool(vague)
    return Section(
        "Gaps that could change this", ("Reason", "Detail", "Size", "Remedy"), rows, " ".join(notes + caveats)
    )


def _dictionary(passport: Row) -> Section:
    rows = [
        [
            cell(entry["column"], "column"),
            several(entry["labels"], "label"),
            cell(entry["description"]),
            several([*entry["terms"], *entry["tags"]]),
            several(entry["sources"]),
            cell("; ".join(entry["expressions"]), "code"),
        ]
        for entry in passport["dictionary"]
    ]
    lack = "Their types are not known." if passport["schema"]["complete"] else "There may be others. No type is known."
    headings = ("Column", "Labels", "Description", "Terms and tags", "From", "Expression")
    return Section("Columns", headings, rows, lack if rows else "Not known.")


def _neighbours(title: str, edges: list[Row], nothing: str) -> Section:
    def state(edge: Row) -> Cell:
        if edge["dormant"] or edge["overdue"]:
            return Cell("dormant" if edge["dormant"] else "declared, review overdue", "warn")
        return cell(_METHODS.get(edge["method"]))

    rows = [
        [
            cell(edge["asset"], "asset"),
            state(edge),
            cell(edge["job"], "name"),
            cell(f"since {edge['valid_from']:%Y-%m-%d}"),
            cell(edge["last_seen"] and f"last {minute(edge['last_seen'])}"),
        ]
        for edge in edges
    ]
    return Section(title, ("Asset", "State", "Job", "Held", "Run"), rows, "" if rows else nothing)


def _logic(passport: Row) -> Section:
    rows = [
        [
            cell(step["how"].capitalize() + (f" into {step['column']}" if step["column"] else "")),
            cell(step["expression"], "code"),
            several(step["uses"]),
        ]
        for step in (*passport["filters"], *passport["joins"], *passport["aggregations"])
    ]
    nothing = "None is known." if passport["inputs"] and not rows else ""
    return Section("Filters, joins and aggregations", ("Step", "Expression", "Uses"), rows, nothing)


def _consumers(consumers: list[Row]) -> Section:
    rows = [
        [
            cell(each["consumer"], "consumer"),
            cell(each["account"] and f"as {each['account']}", "name"),
            cell(f"{each['cadence']}, {counted(each['statements'], 'statement')}"),
            cell(f"last {each['last_seen']:%Y-%m-%d}"),
            several(each["columns"], "code"),
            cell(f"via {listed(each['via'], 3)}" if each["via"] else None, "name"),
        ]
        for each in sorted(consumers, key=lambda each: -each["statements"])
    ]
    headings = ("Consumer", "Account", "Reads", "Read", "Columns", "Views")
    return Section("Consumers", headings, rows, "" if rows else "The logs show no reader.")


def _hints(passport: Row) -> Section:
    rows = [
        [cell(hint[end], "asset"), Cell(words), Cell(f"{hint['confidence']:.0%} sure")]
        for hint in passport["hints"]
        for end, words in (("source", "may feed it"), ("target", "may come from it"))
        if hint[end] != passport["asset"]
    ]
    return Section("Hints", ("Asset", "Relation", "Confidence"), rows, "Inferred from values." if rows else "")


def _changes(changes: list[Row]) -> Section:
    def sides(change: Row) -> list[Cell]:
        before, after = change["before"], change["after"]
        if not (before and after):
            return [NOTHING, NOTHING]
        before, after = excerpts(before, after) if max(len(before), len(after)) > 80 else (before, after)
        return [cell(f"- {before}", "code"), cell(f"+ {after}", "code")]

    rows = [
        [
            when(change["at"], Cell("Before the logs")),
            Cell("breaking", "bad") if change["breaking"] else NOTHING,
            cell(": ".join(filter(None, (change["column"], change["change"])))),
            *sides(change),
        ]
        for change in changes[::-1][:_MOST_CHANGES]
    ]
    more = f"`history` also lists {counted(len(changes) - len(rows), 'earlier change')}." * (len(changes) > len(rows))
    headings = ("When", "Risk", "Change", "Before", "After")
    return Section("Change log", headings, rows, more if rows else "None is known.")
