import pytest

from plugins.module_utils._containerd import cdi_enabled

IMPORTS = 'imports = [\n  "conf.d/*.toml",\n]\n'


@pytest.mark.parametrize(
    ("version", "main", "drop_in", "enabled"),
    [
        ("1.7.24", "version = 2\n# enable_cdi = true", "enable_cdi = true", False),
        ("1.7.24", "  enable_cdi = true\r\n", "", True),
        ("1.7.24", IMPORTS, "enable_cdi=true", True),
        ("1.7.24", IMPORTS + "enable_cdi = false", "enable_cdi = true", None),
        ("2.1.4-k3s1", "version = 3", "", True),
        ("2.0.0", "enable_cdi = false", "", False),
        ("1.7.24", None, "", None),
    ],
)
def test_cdi_is_called_off_only_where_the_config_leaves_no_doubt(tmp_path, version, main, drop_in, enabled):
    (tmp_path / "conf.d").mkdir()
    (tmp_path / "conf.d/99-nvidia.toml").write_text(drop_in)
    if main is not None:
        (tmp_path / "config.toml").write_text(main)
    assert cdi_enabled(version, tmp_path / "config.toml") is enabled
