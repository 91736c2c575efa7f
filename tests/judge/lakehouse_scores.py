"""What a store says of the recorded lakehouse, beside what Spark did and what its code says."""

import json
from pathlib import Path
from typing import NamedTuple

from lakehouse_jobs import STEPS, VIEWS
from trials import Drop, Truth
from verdicts import Verdict

from lineage_miner.core.errors import UnknownNameError
from lineage_miner.questions.impact import impact_of
from lineage_miner.questions.impact.reach import Impact


class Setting(NamedTuple):
    logging: str
    """Spark's `default` settings, or the `recommended` ones."""
    is_collected: bool
    has_set_up: bool = True
    """Without it, the tables and views are older than the logs."""


SETTINGS = {
    "recommended, collect": Setting("recommended", True),
    "recommended": Setting("recommended", False),
    "default, collect": Setting("default", True),
    "default": Setting("default", False),
    "older tables, recommended, collect": Setting("recommended", True, False),
    "older tables, default": Setting("default", False, False),
}


def logs_of(folder, setting):
    return [*[folder / "logs/set-up"] * setting.has_set_up, *sorted(folder.glob("logs/night*"))]


def truths_in(folder):
    rows = map(json.loads, (folder / "truths.jsonl").read_text().splitlines())
    return {(relation, column): Truth(*truth) for relation, column, *truth in rows}


def _through_views(columns):
    """The columns of tables that some columns stand for."""
    for column in columns:
        relation, _, name = column.rpartition(".")
        yield from _through_views(VIEWS[relation][1][name].split()) if relation in VIEWS else [column]


def _between_tables(edges):
    """An edge from a view counts as one from the column beneath, so that either way to state it is right."""
    return {(under, target) for source, target in edges for under in _through_views([source]) if under != target}


class Answers:
    def __init__(self, lineage, folder: Path, format):
        self.lineage, self.root, self.format = lineage, folder / "lake", format
        self.catalog = "spark_catalog" if format == "delta" else "lake"
        self.set_up_end, self.first_end, *_, self.last_end = json.loads((folder / "nights.json").read_text())

    def full(self, relation):
        return f"file:{self.root}/{relation}" if "/" in relation else f"{self.catalog}.{relation}"

    def short(self, asset):
        return asset.removeprefix(f"file:{self.root}/").removeprefix(f"{self.catalog}.")

    def statement(self, relation, column):
        """The drop as SQL. A folder is deleted by other means, so it goes by its name."""
        if "/" not in relation:
            return Drop("view" if relation in VIEWS else "table", *relation.split("."), column).sql()
        return f"alter table delta.`{self.root}/{relation}` drop column {column}" if column else self.full(relation)

    def verdicts(self, setting, truths, by_name=False):
        snapshot = self.lineage.snapshot()
        for (relation, column), truth in truths.items():
            name = ".".join(filter(None, (self.full(relation), column)))
            asked = name if by_name else self.statement(relation, column)
            try:
                found = impact_of(snapshot, [asked], "spark", self.catalog)
            except UnknownNameError as error:
                found = Impact([], [], doubts=[str(error)])
            why = found.doubts if found.verdict == "inconclusive" else found.affected[:1]
            yield Verdict(setting, self.format, asked, truth, found.verdict, str(why or ""))

    def direct_edges(self):
        """Those that the code has, and those that were found. One from a column to itself is not counted."""
        flows = [(step.writes, step.flows) for step in STEPS] + [(view, flows) for view, (_, flows) in VIEWS.items()]
        expected = {
            (source, f"{target}.{column}")
            for target, columns in flows
            for column, sources in columns.items()
            for source in sources.split()
        }
        found = {
            tuple(f"{self.short(row[end])}.{row[f'{end}_column']}" for end in ("source", "target"))
            for row in self.lineage.edges(columns=True)
            if row["kind"] == "direct" and "*" not in (row["source_column"], row["target_column"])
        }
        return _between_tables(expected), _between_tables(found)

    def changes(self, since, until):
        """What `diff`, `history` and `root-cause` report between two times."""
        assets = self.lineage.store.table("assets")["asset"].to_pylist()
        history = [row for asset in assets for row in self.lineage.history(asset)]
        causes = [row for asset in assets for row in self.lineage.root_cause(asset, since, as_of=until)]
        reported = {
            "diff": self.lineage.diff(since, until),
            "history": [row for row in history if row["at"] and since < row["at"].isoformat() < until],
            # It rightly also lists what was new before, and reached the asset only with the next run.
            "root-cause": [row for row in causes if row["at"].isoformat() >= since],
        }
        return {
            question: sorted({f"{self.short(row['asset'])} {row['column'] or ''}: {row['change']}" for row in rows})
            for question, rows in reported.items()
        }

    def findings(self, file, left_out=None):
        """The audit's findings when each application, but one, declares what its code names."""
        reads = {step.application: [] for step in STEPS if step.application != left_out}
        for step in STEPS:
            reads.get(step.application, []).extend(map(self.full, step.reads))
        consumers = [
            {
                "name": name,
                "owner": "data@example.com",
                "match": {"consumer": f"spark:application/{name}"},
                "reads": own,
            }
            for name, own in reads.items()
        ]
        file.write_text(json.dumps({"consumers": consumers}))
        return [f"{row['kind']}: {row['summary']}" for row in self.lineage.audit(file, as_of=self.last_end)]
