"""What Delta's reads of its own logs tell of the statement that caused them: the tables that its plan does not name."""

from __future__ import annotations

import re
from collections.abc import Iterator

from lineage_miner.assets.locations import dataset_at
from lineage_miner.parse.plans.commands import Execution

LOG_FOLDER = re.compile(r"[ \[=](\w+:/[^\[\],\n]*?)/_delta_log")
"""Its group is the table's folder."""
_QUERIED = re.compile(r"(?:PreparedDelta|TahoeLog)FileIndex[^\[]*\[(.*)\]")
_SLASHES = re.compile(r":///")
_STATISTIC = re.compile(r"(?:\.(?:min|max)Values\.(\w+)|partitionValues(?:#\d+)?\[(\w+)\])")


def _bookkeeping_in(execution: Execution) -> Iterator[Execution]:
    return (child for member in execution.family() for child in member.children if child.is_bookkeeping)


def _folders(execution: Execution) -> set[str]:
    return {found[1] for leaf in execution.leaves if (found := LOG_FOLDER.search(leaf.location or leaf.line))}


def _summarises(execution: Execution) -> bool:
    """Whether it adds up the statistics or the partition values of all a table's files."""
    return bool(re.search(r" AS (?:missingNumRecords#|(?:min|max)[._]\S+#)", execution.text))


def folders_in(execution: Execution) -> set[str]:
    """The folders of the tables whose logs were read for a statement, less those that its query reads."""
    leaves = (leaf for member in execution.family() for leaf in member.leaves)
    found = (_QUERIED.match(leaf.location) or LOG_FOLDER.search(leaf.line) for leaf in leaves)
    queried = {*map(dataset_at, (*summaries_in(execution), *(each[1] for each in found if each)))}
    folders = (folder for each in _bookkeeping_in(execution) for folder in _folders(each))
    return {_SLASHES.sub(":/", folder) for folder in folders if dataset_at(folder) not in queried}


def summaries_in(execution: Execution) -> dict[str, set[str]]:
    """The folders of the tables whose `count`, `min` or `max` came from statistics, with the columns concerned."""
    found: dict[str, set[str]] = {}
    for each in filter(_summarises, _bookkeeping_in(execution)):
        for folder in _folders(each):
            found.setdefault(folder, set()).update("".join(names).lower() for names in _STATISTIC.findall(each.text))
    return found
