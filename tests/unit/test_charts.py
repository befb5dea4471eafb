import json

import pytest
import yaml

from plugins.module_utils import _mig
from plugins.module_utils._profiles import for_chart
from tests.support import DEFAULT, ROOT, parsed, run


def helm(chart, values):
    return run("helm", "template", chart, ROOT / "charts" / chart, "--values=-", stdin=json.dumps(values))


def render(chart, **values):
    done = helm(chart, values)
    assert done.returncode == 0, done.stdout
    return {item["kind"]: item for item in yaml.safe_load_all(done.stdout) if item}


def test_the_agent_has_no_privilege_and_no_device_from_the_host():
    spec = render("gpushare", image="x")["DaemonSet"]["spec"]["template"]["spec"]
    security = spec["containers"][0]["securityContext"]
    assert (spec["runtimeClassName"], security["capabilities"]) == ("nvidia", {"drop": ["ALL"]})
    assert security["readOnlyRootFilesystem"] and not security.get("privileged")
    assert [v["hostPath"]["path"] for v in spec["volumes"]] == [
        "/var/lib/kubelet/device-plugins",
        "/etc/cdi",
        "/var/run/cdi",
    ]


def test_every_profile_reaches_the_agent_unchanged_and_restarts_nothing():
    written = [
        {**DEFAULT, "unit": "0.5GiB", "gpus": [{"match": {"index": 1}, "resource": "a.b/c", "shares": 1000000}]},
        {"name": "b", "strategy": "mig", "layout": "all-1g.10gb", "replicas": 2, "rename": True},
    ]
    profiles = [for_chart(profile) for profile in parsed(written)]
    objects = render("gpushare", image="x", profiles=profiles)
    assert json.dumps(json.loads(objects["ConfigMap"]["data"]["profiles.json"])) == json.dumps(profiles, sort_keys=True)
    assert objects["DaemonSet"] == render("gpushare", image="x")["DaemonSet"]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"image": ""}, "gpushare image"),
        ({"imgae": "x"}, "imgae"),
        ({"hostPaths": {"cdi": "/x"}}, "cdi"),
        ({"profiles": [{**DEFAULT, "match": {}}]}, "match"),
        ({"profiles": [DEFAULT, DEFAULT]}, "used twice"),
        ({"profiles": [{**DEFAULT, "replicas": 2}]}, "replicas has no meaning"),
        ({"profiles": [{**DEFAULT, "unit": "1Mi"}]}, "the finest is 256Mi"),
        ({"profiles": [{**DEFAULT, "unit": "1Gi", "shares": 2}]}, "exclude each other"),
        ({"profiles": [DEFAULT, {**DEFAULT, "name": "b", "unit": "2Gi"}]}, "a resource has one unit"),
    ],
)
def test_bad_values_are_refused_while_rendering(values, words):
    done = helm("gpushare", {"image": "x", **values})
    assert done.returncode
    assert words in done.stdout


def test_the_runtime_class_can_be_left_to_its_owner():
    assert "RuntimeClass" in render("gpu-sharing")
    assert "RuntimeClass" not in render("gpu-sharing", runtimeClass={"create": False})


def test_each_profile_becomes_a_key_of_nvidias_config():
    profiles = [
        {"name": "1", "strategy": "exclusive"},
        {"name": "sliced", "strategy": "time-slicing", "replicas": 4},
        {"name": "mps", "strategy": "mps", "replicas": 2, "rename": True},
    ]
    data = render("gpu-sharing", profiles=profiles, defaultProfile="sliced")["ConfigMap"]["data"]
    configs = {key: yaml.safe_load(text) for key, text in data.items()}
    assert configs["1"] == {"version": "v1"}
    assert configs["_default"] == configs["sliced"]
    assert configs["sliced"]["sharing"]["timeSlicing"]["resources"] == [{"name": "nvidia.com/gpu", "replicas": 4}]
    assert list(configs["mps"]["sharing"]) == ["mps"]
    assert configs["mps"]["sharing"]["mps"]["renameByDefault"] is True


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"defaultProfile": "x", "profiles": [DEFAULT]}, "none of the profiles (default)"),
        ({"profiles": [{"name": "a", "strategy": "mig"}]}, "needs a layout"),
        ({"profiles": [{"name": "a", "strategy": "mps"}]}, "needs replicas"),
        ({"profiles": [{"name": "a", "strategy": "mps", "replicas": 49}]}, "at most 48"),
        ({"profiles": [{"name": "a", "strategy": "exclusive", "replicas": 2}]}, "no meaning"),
    ],
)
def test_a_config_that_nvidias_plugin_would_choke_on_is_refused(values, words):
    done = helm("gpu-sharing", values)
    assert done.returncode
    assert words in done.stdout


def test_earlier_keys_stay_word_for_word_unless_a_profile_takes_their_place():
    config = {"namespace": "theirs", "defaultKey": "a", "otherKeys": {"a": "# mine\n  odd: 1", "default": "old"}}
    made = render("gpu-sharing", profiles=[DEFAULT], pluginConfig=config)["ConfigMap"]
    assert (made["metadata"]["namespace"], made["data"]) == (
        "theirs",
        {"a": "# mine\n  odd: 1", "default": "version: v1\n"},
    )


def test_time_slicing_on_a_balanced_layout_names_the_instances_of_every_known_card():
    profile = {"name": "a", "strategy": "mig", "layout": "all-balanced", "replicas": 2}
    config = yaml.safe_load(render("gpu-sharing", profiles=[profile])["ConfigMap"]["data"]["a"])
    named = {entry["name"] for entry in config["sharing"]["timeSlicing"]["resources"]}
    cards = [pattern.replace("*", "x") for pattern in _mig.BY_PRODUCT]
    assert named > {f"nvidia.com/mig-{size}" for card in cards for size in _mig.instances("all-balanced", card)}


def test_both_charts_take_the_same_profiles():
    schemas = [
        json.loads((ROOT / "charts" / name / "values.schema.json").read_text()) for name in ("gpu-sharing", "gpushare")
    ]
    assert schemas[0]["definitions"].items() <= schemas[1]["definitions"].items()
