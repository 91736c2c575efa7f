"""Delta stops a stream when any column of its source is dropped, whether or not the stream uses it."""

from mined_logs import mined_case


def test_a_stream_needs_every_column_of_its_delta_source():
    mined = mined_case("stream_from_delta_x")
    assert ("bronze.clicks", "agent") in mined.reads()
    assert "agent" not in {row.source_column for row in mined.tables["ColumnEdgeRow"]}
