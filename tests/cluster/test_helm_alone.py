"""The steps of docs/helm.md."""

from tests.support import MEM, ROOT, eventually, run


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
