import pytest

from lineage_miner.errors import ConfigError
from lineage_miner.yaml_files import YamlFile


@pytest.mark.parametrize("value", ["*.orders", "*_tmp", "*", "[a, *.b]", "{account: *}"])
def test_a_pattern_that_yaml_takes_for_an_alias_is_told_to_use_quotes(tmp_path, value):
    (tmp_path / "a.yaml").write_text(f"name: a\nsource: {value}\n")
    with pytest.raises(ConfigError, match=r"line 2: not valid YAML: .* starts with \* needs quotes"):
        YamlFile.read(tmp_path / "a.yaml")


def test_a_real_alias_still_works(tmp_path):
    (tmp_path / "a.yaml").write_text("a: &gold [x]\nb: *gold\n")
    assert YamlFile.read(tmp_path / "a.yaml").document == {"a": ["x"], "b": ["x"]}
