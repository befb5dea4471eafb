"""Needs: lab/ctl up --node solo:k3s:rtx3060 --bare solo --containerd2 solo --control-plane solo"""

import re

from tests.cluster.lab import Lab
from tests.hosts.support import ssh
from tests.support import DEFAULT, MEM


def test_a_cluster_whose_api_server_goes_down_with_its_only_node(tmp_path):
    lab = Lab()
    (tmp_path / "hosts.ini").write_text("[gpu_nodes]\nsolo ansible_user=root\n")
    settings = {"inventory": tmp_path / "hosts.ini", "profiles": [DEFAULT], "allow": ["reboot", "evict"]}
    assert re.search("solo +shared", lab.play("install", **settings))
    assert "tmpl" not in ssh("solo", "ls /var/lib/rancher/k3s/agent/etc/containerd")

    lab.start("gpu", "solo", 1)
    lab.start("other", "solo", "10m", "cpu", ["sh", "-c", "echo up; exec python3 -c 'import signal; signal.pause()'"])
    lab.output("gpu"), lab.output("other")
    lab.gpu("solo", "mismatch")
    lab.play("install", **settings)
    assert (list(lab.containers()), lab.offered("solo"), lab.get("node", "solo")["spec"]) == (["other"], {MEM: 11}, {})
