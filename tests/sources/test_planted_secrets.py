"""Secrets planted in a log of every format show in nothing that goes on to the store."""

import random
from typing import get_args

import pytest
from planted_secrets import PLANTED, logs

from lineage_miner.attribution import Labeller
from lineage_miner.attribution.secrets import without_secrets
from lineage_miner.config import LogFormat
from lineage_miner.core.dialects import DIALECTS, SPARK_PLAN
from lineage_miner.core.model import NotUnderstoodError
from lineage_miner.core.secret_key import find_key
from lineage_miner.parse.digests import digests_of
from lineage_miner.parse.sql.sandbox import SANDBOX
from lineage_miner.parse.sql.text.shape import shape
from lineage_miner.sources.records import Record
from lineage_miner.sources.spark.events import records_in

LOGS = logs(random.Random(7), damaged=40)


def stored(record):
    dialect = DIALECTS[record.dialect]
    try:
        shaped = record.text if dialect is SPARK_PLAN else shape(record.text, dialect)
    except NotUnderstoodError as error:
        shaped = error.gap
    told, shaped = record.with_shape(shaped)
    return (
        SANDBOX.analysis(shaped, dialect) if isinstance(shaped, str) else shaped,
        Labeller().read(record.text, record.tag, record.dialect),
        without_secrets(record.client or ""),
        told._replace(text="", identity="", tag=None, client=None, literals=None),
        isinstance(shaped, str) and digests_of(record.text, shaped, dialect, find_key(), record.literals),
    )


def test_every_format_has_a_log():
    assert {name.partition(".")[0] for name in LOGS} == set(get_args(LogFormat)) - {"auto"}


@pytest.mark.parametrize("name", LOGS)
def test_nothing_planted_is_stored(name, records):
    content = LOGS[name].encode()
    found = (
        [each for each in records_in([content]) if isinstance(each, Record)] if name == "spark" else records(content)
    )
    assert sum(record.gap is None for record in found) > 25
    for record in found:
        assert not PLANTED.search(repr(stored(record))), record.text
