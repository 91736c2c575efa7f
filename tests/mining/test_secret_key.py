from pathlib import Path

import pytest

from lineage_miner.core.errors import ConfigError
from lineage_miner.core.secret_key import Key, find_key
from lineage_miner.mining.ingest.normalize import Normalizer
from lineage_miner.sources.records import Record, in_batches


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.delenv("LINEAGE_MINER_KEY", raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))


def test_a_user_gets_one_key_that_nobody_else_can_read(tmp_path):
    key = find_key()
    assert find_key() == key
    assert list((tmp_path / "lineage-miner").iterdir()) == [Path(key.origin)]
    assert Path(key.origin).stat().st_mode & 0o077 == 0
    assert key.secret.decode() not in repr(key)


def test_the_variable_comes_first_and_must_be_long_enough(monkeypatch):
    monkeypatch.setenv("LINEAGE_MINER_KEY", "sixteen letters or more\n")
    assert find_key().secret == b"sixteen letters or more"
    monkeypatch.setenv("LINEAGE_MINER_KEY", "short")
    with pytest.raises(ConfigError, match="under 16 characters"):
        find_key()


def test_with_nowhere_to_keep_it_a_key_lasts_one_run(tmp_path):
    (tmp_path / "lineage-miner").touch()
    assert find_key().id != find_key().id


def test_the_id_of_a_record_depends_on_its_literals_and_on_the_key():
    def ids(secret):
        records = [Record(f"select a from t where pin = {pin}", 0, 1, "postgres") for pin in (1234, 1235)]
        [rows] = Normalizer((), None, Key(secret * 16, "a test"), may_be_cut=False).rows("log", in_batches(records))
        return rows["key"].to_pylist()

    assert ids(b"a") == ids(b"a")
    assert len({*ids(b"a"), *ids(b"b")}) == 4
