"""What the digests of literals add to the normalising of a log, in CPU time and in bytes. It needs no Spark."""

from __future__ import annotations

import io
import time

import pyarrow as pa
import pyarrow.parquet as pq
from workload import Workload

from lineage_miner.core.dialects import DIALECTS
from lineage_miner.core.secret_key import Key
from lineage_miner.mining.ingest.normalize import digests_in
from lineage_miner.parse.sql.text.batch import Shaper
from lineage_miner.sources.records import Batch, Record, in_batches

STATEMENTS, SHAPES = 100_000, 1_000
KEY = Key(b"the key of a benchmark", "here")


def measure(name: str, texts: list[str]) -> None:
    shaper, shaping, digesting, found = Shaper(DIALECTS["snowflake"]), 0.0, 0.0, []
    for batch in in_batches(Record(text, 0, 1, "snowflake") for text in texts):
        assert isinstance(batch, Batch)
        start = time.process_time()
        shapes, indexes = shaper.encoded(batch.columns["text"])
        shaped = time.process_time()
        found.append(digests_in(batch, shapes, indexes, KEY))
        shaping, digesting = shaping + shaped - start, digesting + time.process_time() - shaped
    pq.write_table(pa.table({"digests": pa.chunked_array(found)}), file := io.BytesIO())
    each = 1e6 / len(texts)
    print(
        f"{name}: {shaping * each:.1f} µs a statement for its shape, {digesting * each:.1f} µs and "
        f"{file.tell() / len(texts):.0f} bytes for its digests"
    )


def main() -> None:
    texts = [record["QUERY_TEXT"] for record in Workload(STATEMENTS, SHAPES).records()]
    writes = [text for text in texts if "prod.mart" in text or "temp table" in text]
    measure(f"The log, of which {len(writes) / len(texts):.0%} writes", texts)
    measure("Its reads", sorted(set(texts) - set(writes)))
    measure("Its writes", writes)
    measure(
        "Updates by id", [f"update accounts set balance = balance + {n % 97} where id = {n}" for n in range(STATEMENTS)]
    )


if __name__ == "__main__":
    main()
