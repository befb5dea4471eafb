"""The packages of `make dist`, used as the manual says."""

import base64
import json
import sys
import tempfile
from pathlib import Path

import pytest
import yaml

from gpushare import __version__
from tests.cluster.lab import INVENTORY
from tests.cluster.release import privileged_namespace
from tests.lifecycle.user import RIGHTS, User
from tests.support import DEFAULT, MEM, ROOT, eventually, run

PASSWORD = "correct-horse-battery"
LOGIN = base64.b64encode(f"robot:{PASSWORD}".encode()).decode()
PROFILES = [{"name": "sliced", "match": {"nodes": ["tower"]}, "strategy": "time-slicing", "replicas": 4}, DEFAULT]


@pytest.fixture(scope="module")
def dist():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        run(ROOT / "dev/dist", folder, check=True)
        yield Path(folder)


@pytest.fixture
def user(lab, restored):
    lab.kubectl("create", "-f", RIGHTS)
    with tempfile.TemporaryDirectory() as home:
        yield User(lab, Path(home))
    lab.kubectl("delete", "-f", RIGHTS)
    restored()


def share_and_restore(lab, user, source, **variables):
    """Returns all that was printed, and all that was stored for the way back."""
    user.run("ansible-galaxy", "collection", "install", "--force", source)
    inventory = yaml.safe_load(INVENTORY.read_text())
    inventory["all"]["vars"].update({f"gpu_sharing_{name}": value for name, value in variables.items()})
    inventory["all"]["children"]["gpu_nodes"]["vars"] = {"ansible_remote_tmp": "~/.ansible/tmp"}
    user.write("hosts.yml", yaml.safe_dump(inventory))

    def play(verb):
        return user.run("ansible-playbook", f"fractional.gpu.{verb}", "-i", "hosts.yml", "-vvv", "--diff")

    # As with kubectl, the first file decides. Helm, too, would find nothing at the second one's address.
    elsewhere = {"name": "elsewhere", "context": {"cluster": "elsewhere"}, "cluster": {"server": "https://127.0.0.1:1"}}
    user.write("second", json.dumps({"current-context": "elsewhere", "contexts": [elsewhere], "clusters": [elsewhere]}))
    user.env["KUBECONFIG"] = f"{user.home}/.kube/config:{user.home}/second"

    output = play("install")
    assert f"task path: {user.home}/.ansible/collections/" in output and f"task path: {ROOT}" not in output
    assert "tower  shared" in output and "rack   shared" in output and "nothing stops a second run" not in output
    stored = lab.kubectl("get", "nodes,namespaces", "-o", "json") + lab.ssh(
        "rack", "grep -rs . /var/lib/fractional-gpu; true"
    )
    diagnosis = play("doctor")
    assert "not-seen" not in diagnosis.partition("Follow each node")[2]
    removal = play("uninstall")
    assert user.refusals() == []
    return output + stored + diagnosis + removal


def test_the_tarball_shares_gpus_for_a_user_with_the_documented_permissions_and_shows_no_secret(lab, user, dist):
    user.write(".docker/config.json", json.dumps({"auths": {"lab.invalid": {"auth": LOGIN}}}))
    source = dist / f"fractional-gpu-{__version__}.tar.gz"
    text = share_and_restore(lab, user, source, profiles=PROFILES, monitor=True, registry="lab.invalid")
    assert [secret for secret in (user.token, PASSWORD, LOGIN, "PRIVATE KEY", "LS0tLS1CRUdJTi") if secret in text] == []


@pytest.mark.extended
def test_a_git_url_shares_gpus(lab, user):
    user.write(".docker/config.json", json.dumps({"auths": {"lab.invalid": {"auth": LOGIN}}}))
    run("git", "clone", "--quiet", "--bare", ROOT, user.home / "gpu.git", check=True)
    text = share_and_restore(lab, user, f"git+file://{user.home}/gpu.git", image_push="lab.invalid/team/from-git")
    assert [secret for secret in (user.token, PASSWORD, LOGIN) if secret in text] == []


@pytest.mark.extended
@pytest.mark.parametrize("helm", [ROOT / ".venv/oldest/bin/helm", ROOT / ".venv/bin/helm"], ids=["helm3", "helm4"])
def test_the_packaged_charts_and_the_wheel_share_a_gpu(lab, user, dist, helm):
    # The wheel's dependencies come from the tests' own Python, as the lab has no index.
    site = user.home / "site"
    wheel = dist / f"gpushare-{__version__}-py3-none-any.whl"
    user.run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, wheel)
    user.env["PYTHONPATH"] = site
    assert user.run(sys.executable, "-c", "import gpushare; print(gpushare.__file__)").startswith(str(site))
    image = user.run(site / "bin/gpushare", "image", "--push", "lab.invalid/team/from-wheel").strip()

    charts = {"gpu-sharing": "--set=runtimeClass.create=false", "gpushare": f"--set=image={image}"}
    with privileged_namespace(lab, "gpu-sharing"):
        try:
            for name, value in charts.items():
                user.run(helm, "install", name, dist / f"{name}-{__version__}.tgz", "-n", "gpu-sharing", value)
            lab.kubectl("label", "node", "tower", "fractional.gpu/profile=default")
            eventually(lambda: lab.offered("tower") == {MEM: 11})
            assert lab.verify()["tower"]["verdict"] == "shared"
            assert "RTX 3060" in run(site / "bin/gpushare", "devices", env={"PYTHONPATH": str(site)}).stdout
        finally:
            user.run(helm, "uninstall", *charts, "-n", "gpu-sharing", check=False)
            lab.kubectl("label", "node", "tower", "fractional.gpu/profile-")
            lab.kubectl("annotate", "node", "tower", "fractional.gpu/gpushare-")
