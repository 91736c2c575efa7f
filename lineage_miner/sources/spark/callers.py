"""Who asked for an execution, and from which line of their code."""

from __future__ import annotations

import re

from lineage_miner.parse.plans.commands import Execution

_CONNECT_USER = re.compile(r"SparkConnect_OperationTag_User_(.+)_Session_[\da-f-]{36}_Operation_")
_CALL_SITE = re.compile(r"(\w{1,60}) at (?:[^\n]*[/\\])?([\w.-]{1,100}\.(?:py|R)):(\d{1,7})\n")
_FRAME = re.compile(r"([\w.$/]+)\(([\w.$-]{1,100}\.(?:scala|java|kt)):(\d{1,7})\)")
_LIBRARIES = ("org.apache.", "io.delta.", "com.databricks.", "io.grpc.", "scala.", "java", "jdk.", "sun.", "py4j.")
_OF_A_MODEL = re.compile(r"org\.apache\.spark\.ml\.(?!source)[\w.$]*(?:Writer\.\W*save|Reader\.\W*load|ReadWrite\w*\$)")
_STAGE_OF_A_MODEL = re.compile(r"/stages/\d+_\w+_[\da-f]{12}/metadata\b")
_METADATA = re.compile(r"/metadata(?:, false, Text, |\])")


def connect_user(execution: Execution) -> str | None:
    """The user that a client of Spark Connect says it is."""
    return next((found[1] for tag in execution.tags if (found := _CONNECT_USER.match(tag))), None)


def call_site(execution: Execution) -> str | None:
    """The file and line of the job's own code. PySpark logs them only for some actions, such as `collect`."""
    if found := _CALL_SITE.match(execution.description):
        return f"{found[1]} at {found[2]}:{found[3]}"
    method = None
    for frame in filter(None, map(_FRAME.fullmatch, execution.stack.split("\n"))):
        if not frame[1].startswith(_LIBRARIES):
            return f"{method or 'call'} at {frame[2]}:{frame[3]}"
        method = frame[1].rpartition(".")[2]
    return None


def stores_a_model(execution: Execution) -> bool:
    """Whether Spark ML is saving or loading a model's own files, in folders with a new name for each run."""
    if _OF_A_MODEL.search("\n".join(execution.stack.split("\n")[:3])):
        return True
    # In Python, a pipeline handles its own metadata.
    places = [execution.heading[:2000], *(leaf.location for leaf in execution.leaves)]
    is_of_metadata = any(map(_METADATA.search, places)) and len(execution.leaves) == 1
    is_own = execution.description.startswith("load at ") or any("RDD" in leaf.line[:30] for leaf in execution.leaves)
    return is_of_metadata and (is_own or any(map(_STAGE_OF_A_MODEL.search, places)))
