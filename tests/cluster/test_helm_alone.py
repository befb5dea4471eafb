"""The steps of docs/helm.md."""

import json
import re

import pytest

from tests.support import MEM, ROOT, eventually, run

pytestmark = pytest.mark.extended


def test_the_chart_shares_a_card_without_ansible(lab):
    image = run("gpushare", "image", "--push", "lab.invalid/team/gpushare", check=True).stdout.strip()
    lab.kubectl("create", "namespace", "by-hand")
    lab.kubectl("label", "namespace", "by-hand", "pod-security.kubernetes.io/enforce=privileged")
    try:
        run(
            "helm", "install", "gpushare", ROOT / "charts/gpushare", "-n", "by-hand", f"--set=image={image}", check=True
        )
        lab.kubectl("label", "node", "tower", "fractional.gpu/profile=default")
        eventually(lambda: lab.offered("tower") == {MEM: 11})
        assert lab.verify()["tower"]["verdict"] == "shared"
        assert "[foreign-release]" in lab.play("install", fails=True)
    finally:
        run("helm", "uninstall", "gpushare", "-n", "by-hand")
        lab.kubectl("delete", "namespace", "by-hand")
        lab.kubectl("label", "node", "tower", "fractional.gpu/profile-")
        lab.kubectl("annotate", "node", "tower", "fractional.gpu/gpushare-")
    eventually(lambda: lab.traces() == [])


def test_beside_nvidias_chart_helm_test_passes_only_where_the_card_is_shared(lab, tmp_path):
    def helm(*arguments):
        return run("helm", *arguments, "-n", "gpu-sharing")

    def helm_test(node):
        selector = f"--set-json=test.nodeSelector={json.dumps({'kubernetes.io/hostname': node})}"
        assert helm("upgrade", "gpu-sharing", ROOT / "charts/gpu-sharing", "--reuse-values", selector).returncode == 0
        return helm("test", "gpu-sharing", "--timeout=90s")

    page = (ROOT / "docs/helm.md").read_text()
    for name, text in re.findall(r"```yaml\n# (\S+)\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(text.replace("create: true", "create: false"))
    (tmp_path / "charts").symlink_to(ROOT / "charts")
    steps = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)[:2]).replace("NODE", "tower")
    try:
        run("sh", "-ec", steps.replace("helm test", "true"), cwd=tmp_path, check=True)
        lab.kubectl("label", "node", "rack", "nvidia.com/gpu.present=true")
        eventually(
            lambda: (lab.offered("tower"), lab.offered("rack")) == ({"nvidia.com/gpu": 4}, {"nvidia.com/gpu": 2})
        )
        assert helm_test("tower").returncode == 0
        assert helm_test("rack").returncode != 0
        assert "sharing is off" in lab.kubectl("logs", "-n", "gpu-sharing", "gpu-sharing-test")
    finally:
        helm("uninstall", "nvidia-device-plugin", "gpu-sharing")
        lab.kubectl("delete", "namespace", "gpu-sharing")
        lab.kubectl("label", "nodes", "--all", "nvidia.com/gpu.present-", "nvidia.com/device-plugin.config-")
    eventually(lambda: lab.traces() == [])
