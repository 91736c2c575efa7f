"""Event logs that real Spark wrote, kept small. Each file of `CASES` has the applications of one case.

To add cases: python tests/support/recorded_cases.py FOLDER [NAME...], where FOLDER/logs has the event logs. A case is
named after its applications, and FOLDER becomes `/lake` in what is kept.
"""

import json
import re
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

import pyarrow as pa

CASES = Path(__file__).parents[1] / "parse" / "plans" / "logs" / "cases"
_BETWEEN = b"\n\n"
_UNREAD = re.compile(r"Task|Stage|Block|Executor|Resource|Unpersist|AdaptiveExecutionUpdate|AccumUpdates|MetricUpdates")
_SETTINGS = ("spark.sql.", "spark.databricks.", "spark.app.name", "spark.job", "spark.connect.", "callSite.", "user")
_INSTALLED = re.compile(r"/[\w./-]*/(?=site-packages/|faults/|tests/support/|pyspark/)")


@cache
def applications(case):
    """The log of each application of a case, in the order in which they ran."""
    return [log + b"\n" for log in pa.input_stream(CASES / f"{case}.zstd", "zstd").read().split(_BETWEEN)]


def _trimmed(event):
    if "Spark Properties" in event:
        system = _only(event["System Properties"], "user.dir")
        return _only(event, "Event") | {
            "Spark Properties": _settings(event["Spark Properties"]),
            "System Properties": system,
        }
    if "Stage Infos" in event:
        scopes = lambda stage: [_only(rdd, "Name", "Scope", "Callsite") for rdd in stage["RDD Info"]]  # noqa: E731
        stages = [{"Stage Name": stage["Stage Name"], "RDD Info": scopes(stage)} for stage in event["Stage Infos"]]
        return event | {"Stage Infos": stages, "Properties": _settings(event["Properties"])}
    if "sparkPlanInfo" in event:
        stack = "\n".join(event["details"].split("\n")[:3])
        return event | {"details": stack, "sparkPlanInfo": _without_metrics(event["sparkPlanInfo"])}
    return event


def _only(found, *keys):
    return {key: found[key] for key in keys if key in found}


def _settings(properties):
    return {key: value for key, value in properties.items() if key.startswith(_SETTINGS)}


def _without_metrics(node):
    return node | {"metrics": [], "children": [*map(_without_metrics, node["children"])]}


def keep(folder, names):
    cases = defaultdict(list)
    for file in sorted(folder.glob("logs/*/events_*.zstd")):
        events = [json.loads(line) for line in pa.input_stream(file, "zstd").read().splitlines()]
        lines = (json.dumps(_trimmed(e), separators=(",", ":")) for e in events if not _UNREAD.search(e["Event"]))
        text = _INSTALLED.sub("/opt/", "\n".join(lines).replace(str(folder), "/lake"))
        cases[next(event["App Name"] for event in events if "App Name" in event)].append(text.encode())
    CASES.mkdir(exist_ok=True)
    for name in names or cases:
        packed = pa.Codec("zstd", compression_level=19).compress(_BETWEEN.join(cases[name]), asbytes=True)
        (CASES / f"{name}.zstd").write_bytes(packed)


if __name__ == "__main__":
    keep(Path(sys.argv[1]).resolve(), sys.argv[2:])
