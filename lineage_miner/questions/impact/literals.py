"""How the literals and casts of some SQL differ from those that run."""

from __future__ import annotations

from collections.abc import Iterator

from lineage_miner.core.dialects import SPARK_PLAN
from lineage_miner.core.secret_key import KEY_VARIABLE, known_key
from lineage_miner.graph.changes import Change
from lineage_miner.graph.declared_edges import KnownAssets
from lineage_miner.graph.literal_reach import changes_at
from lineage_miner.graph.literals import literals_of
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.graph.written import Written
from lineage_miner.parse.digests import Difference, Digested, computes_rows, differences, digests_of
from lineage_miner.parse.sql.comparison import bare_words, query_in
from lineage_miner.questions.impact.dry_run import Script

_GIVE_VALUES = ("set", "declare", "let", "insert")
_BEFORE_A_NAME = (*_GIVE_VALUES, "into", "var", "variable", "or", "replace", "overwrite", "table")


def literal_changes(snapshot: Snapshot, asset: str, job: str, script: Script) -> tuple[list[Change], list[str]]:
    """The changes in the expressions that the SQL shares with a job's statements, and the doubts about them."""
    digests = digests_of(script.code.sql, script.text, script.dialect, known_key())
    proposed = Digested(script.text, script.dialect, digests)
    if not any(proposed.entries):
        return [], []
    literals = literals_of(snapshot.store, [asset], snapshot.moment)[asset]
    running = [run for run in literals.last_of_each_kind(job) if run.statements[-1].dialect is not SPARK_PLAN]
    if not running:
        return [], [f"the store has no SQL that wrote {asset} to compare its literals with; mine a log of such a run"]
    changes, doubts, known = list[Change](), list[str](), KnownAssets(snapshot.store, snapshot.moment)
    doubts += (
        f"the values that it gives {name} are data, of which the store keeps nothing; check them by hand"
        for name in _filled_with_data(proposed, running)
    )
    for run, which, found in _differences(running, proposed):
        series, entry = literals.series_of(run, which, found.former_place), proposed.entries[found.place]
        if series and (series.moves or series.has_lately(entry)):
            continue
        if not (own := changes_at(found, [proposed], 0, asset, known)):
            continue
        if found.kind == "not_known":
            doubts.append(_why_not_known(run.statements[which], proposed, asset))
        elif found.kind == "date_or_id" and not (series and series.is_steady):
            doubts.append(
                f"{found.expression} has another date or id, and the logs do not yet show whether it differs on every "
                f"run; mine more runs of {asset}"
            )
        else:
            changes += own
    return list(dict.fromkeys(changes)), list(dict.fromkeys(doubts))


def _differences(running: list[Written], proposed: Digested) -> Iterator[tuple[Written, int, Difference]]:
    """Hold each proposed statement against the running one that is most like it, if that has no closer match."""
    old = [
        (run, which, first, part, _words(part))
        for run in running
        for which, statement in enumerate(run.statements)
        for first, part in statement.statements()
    ]
    new = [(first, part, _words(part)) for first, part in proposed.statements()]
    for start, statement, words in new:
        likeness = [_likeness(words, other) for *_, other in old]
        candidates = [
            [
                (run, which, each._replace(place=start + each.place, former_place=first + each.former_place))
                for each in differences(part, statement)
            ]
            for (run, which, first, part, other), alike in zip(old, likeness, strict=True)
            if alike == max(likeness) == max(_likeness(rival, other) for *_, rival in new)
        ]
        yield from min(reversed(candidates), key=len, default=())


def _filled_with_data(proposed: Digested, running: list[Written]) -> Iterator[str]:
    """The variables and tables that one statement gives literals and another uses, unless they ran in one text."""
    known = [_words(part) for run in running for each in run.statements for _, part in each.statements()]
    statements = [(part, [word.lstrip("@$") for word in bare_words(part.shape)]) for _, part in proposed.statements()]
    for part, words in statements:
        name = next((word for word in words if word not in _BEFORE_A_NAME), "")
        is_data = words[0] in _GIVE_VALUES and any(part.entries) and not computes_rows(part.shape, part.dialect)
        if is_data and _words(part) not in known and any(name in other for _, other in statements if other != words):
            yield name


def _words(statement: Digested) -> list[str]:
    return query_in(bare_words(statement.shape))


def _likeness(first: list[str], second: list[str]) -> tuple[bool, int]:
    return first == second, len({*first} & {*second}) - len({*first} ^ {*second})


def _why_not_known(running: Digested, proposed: Digested, asset: str) -> str:
    lead = f"its literals cannot be compared with those that wrote {asset}"
    if not running.key_id:
        return f"{lead}, since no digests of those were kept; mine its next run with {KEY_VARIABLE} set"
    if running.key_id != proposed.key_id:
        lack = "under another key" if proposed.key_id else "without the key"
        return f"{lead} {lack}; set {KEY_VARIABLE} to the key that the logs were mined with"
    return f"{lead}, since one of the two takes parameters or builds its SQL from strings; check them by hand"
