"""`forget`: replaces one account's or person's name by a pseudonym, everywhere."""

from __future__ import annotations

import secrets

from msgspec.structs import replace
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from lineage_miner.config import Config
from lineage_miner.core.secret_key import KEY_VARIABLE
from lineage_miner.core.wording import counted
from lineage_miner.mining.summary import Progress, Summary
from lineage_miner.mining.update import update_store
from lineage_miner.mining.upkeep.pseudonyms import PSEUDONYM, has_word, pseudonyms_of
from lineage_miner.mining.upkeep.rewrite import rewrite


def forget(
    spark: SparkSession, config: Config, name: str, progress: Progress = lambda stage: None, *, new_key: bool = False
) -> Summary:
    """Publish a version without the name. With `new_key`, names forgotten under a lost key are given up."""
    with update_store(spark, config, "forget", progress) as update:
        draft, key = update.draft, update.key
        state = draft.state
        if not state.salt or (new_key and state.salt_key not in (None, key.id)):
            state = replace(state, salt=secrets.token_hex(16), salt_key=None, forgotten=())
        digest = pseudonyms_of(state, key).digest(name)
        draft.state = replace(state, forgotten=tuple(sorted({*state.forgotten, digest})))
        with update.stage("Finding the name"):
            rows = rewrite(draft, pseudonyms_of(draft.state, key).edit_of, "forget")
            assets = draft.read("assets").where(F.contains(F.lower("asset"), F.lit(name.lower()))).select("asset")
            in_names = sum(has_word(asset, name) for (asset,) in assets.collect())
        if rows:
            update.invalidate_from(None)
        notes = [
            f"Put {PSEUDONYM}{digest} in the name's place in {counted(rows, 'row')}; later runs do the same."
            if rows
            else "No row holds that name. Later runs will not store it.",
            f"Versions up to {draft.version - 1} hold it until they expire, or `lineage-miner purge` deletes them."
            if rows
            else "",
            f"It is also part of the names of {counted(in_names, 'asset')}, which stay." if in_names else "",
            f"Keep the key in {key.origin}: `mine` needs it from now on."
            if update.has_lasting_key
            else f"Until two runs of `mine` have the same key, as {KEY_VARIABLE} ensures, whoever has the store "
            "can test guesses of the name.",
        ]
        return update.publish(Summary(draft.version, " ".join(filter(None, notes))))
