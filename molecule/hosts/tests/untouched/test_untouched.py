"""Holds after the refusals and check mode, and again after uninstall."""

from tests.cluster.lab import Lab
from tests.hosts.support import ssh
from tests.support import ROOT


def test_packages_and_files_are_as_they_were(host):
    name = host.check_output("hostname")
    ssh(name, "sh -s /root/state.now", stdin=(ROOT / "molecule/hosts/state.sh").read_text())
    compared = host.run("diff /root/state.before /root/state.now")
    assert (compared.stdout, compared.rc) == ("", 0)
    assert host.run("ls -d /var/lib/fractional-gpu /var/run/cdi/nvidia.yaml /tmp/fractional-gpu-*").stdout == ""


def test_the_cluster_has_nothing_of_ours_and_no_cordon():
    assert Lab().traces() == []
