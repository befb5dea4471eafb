"""The parts of bare nodes that need no running lab."""

import pytest

from lab import topology
from lab.apt.real_packages import closure
from lab.host_standins import k3s_config
from lab.shell import LabError


@pytest.fixture
def k3s(tmp_path, monkeypatch):
    monkeypatch.setattr(k3s_config, "_PRIVATE", tmp_path)
    monkeypatch.setattr(k3s_config, "_SETTINGS", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))

    def start(files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        for version in (2, 3) if files.get("containerd2") else (2,):
            (tmp_path / f"base-v{version}.toml").write_text(f"version = {version}\n[cri.runtimes.runc]\n")
        k3s_config.main(tmp_path / "config.toml")
        return (tmp_path / "config.toml").read_text()

    return start


def test_k3s_prefers_the_template_that_its_containerd_can_read(k3s):
    templates = {"config.toml.tmpl": '{{template "base" .}}old{{ .X }}', "config-v3.toml.tmpl": "new"}
    assert k3s(templates).endswith("version = 2\n[cri.runtimes.runc]\nold")
    assert k3s({"containerd2": "yes"}) == "new"


def test_k3s_refuses_a_default_runtime_that_is_missing(k3s):
    with pytest.raises(SystemExit, match="nvidia was not found"):
        k3s({"config.yaml": 'default-runtime: "nvidia"\n'})


def test_a_closure_takes_one_alternative_and_prefers_an_installed_one():
    packages = {"a": {"Depends": "b (>= 1) | c, virtual:any"}, "b": {}, "c": {}, "d": {"Provides": "virtual (= 1)"}}
    assert closure(packages, ["a"], {"c"}) == {"a", "c", "d"}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [((["towr"], None, False), "no node towr"), (([], "towr", False), "no node towr"), (([], None, True), "--bare")],
)
def test_a_wrong_host_option_is_named(options, complaint):
    with pytest.raises(LabError, match=complaint):
        topology.parse(None, [], [], None).with_options(*options)
