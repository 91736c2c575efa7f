"""Where one statement ends in a T-SQL batch, which needs no semicolons."""

from __future__ import annotations

from lineage_miner.sql.text.tokens import Token, key_at, top_level

_STARTS = frozenset(
    "select insert update delete merge create drop alter truncate exec execute declare set if else while begin end "
    "print return use commit rollback save go open fetch close deallocate raiserror throw break continue waitfor "
    "bulk grant revoke".split()
)
_CONTINUES_AFTER = frozenset("union all except intersect as for on or then bulk . , ( rows row".split())
_DROPPABLE = frozenset(
    "table view procedure proc function index column constraint trigger schema database sequence synonym type".split()
)
_SOURCES = frozenset("select exec execute values".split())
_MAIN_VERBS = frozenset("select insert update delete merge".split())


def statement_end(tokens: list[Token], start: int) -> int:
    verb = key_at(tokens, start)
    awaited = {"with": _MAIN_VERBS, "insert": _SOURCES, "update": frozenset(["set"])}
    awaiting = awaited.get(verb, frozenset())
    for index in top_level(tokens, start):
        key, before, after = tokens[index].key, key_at(tokens, index - 1), key_at(tokens, index + 1)
        if key == ";":
            return index
        if index == start or verb in ("merge", "grant", "revoke"):
            continue
        if (before, key) == ("as", "with"):
            verb, awaiting = key, _MAIN_VERBS
        elif key in awaiting:
            verb = key if verb == "with" else verb
            awaiting = awaited.get(key, frozenset())
        elif key in _STARTS and not _continues(verb, before, key, after):
            return index
    return len(tokens)


def _continues(verb: str, before: str, key: str, after: str) -> bool:
    if verb == "set" and before == "on":  # SET NOCOUNT ON
        return False
    if before in ("rows", "row"):
        return key == "fetch"
    if key == "if":
        return after == "exists" and before in _DROPPABLE and verb in ("drop", "alter")
    alters_table = verb == "alter" and key in ("drop", "alter", "set") and after in ("column", "constraint", "(")
    return before in _CONTINUES_AFTER or alters_table or (key == "merge" and after == "join")
