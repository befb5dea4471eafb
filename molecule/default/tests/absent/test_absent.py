"""Holds after check mode on a fresh lab, and again after uninstall."""

from tests.cluster.lab import Lab


def test_the_host_has_nothing_of_ours(host):
    assert "gpushare" not in host.check_output("ctr -n k8s.io images list")
    assert not host.file("/var/lib/fractional-gpu").exists
    assert (
        host.check_output("find /var/lib/kubelet/device-plugins /root /tmp -name 'gpushare*' -o -name image.tar") == ""
    )


def test_the_cluster_has_nothing_of_ours():
    assert Lab().traces() == []


def test_the_runtime_class_of_k3s_is_still_there():
    assert Lab().get("runtimeclass", "nvidia")["handler"] == "nvidia"
