"""Somebody who is not root, has only the documented permissions, and works away from the checkout."""

import json
import os
import shutil
import sys
from pathlib import Path

import yaml

from lab import paths
from tests.support import ROOT, run

UID = 65534
RIGHTS = ROOT / "docs/examples/installer-rights.yaml"


def _requests():
    return paths.AUDIT_LOG.read_text().splitlines()


class User:
    def __init__(self, lab, home):
        self.home, self._earlier_requests = home, len(_requests())
        self.token = lab.kubectl("create", "token", "fractional-gpu-installer", "-n", "kube-system").strip()
        config = yaml.safe_load(paths.KUBECONFIG.read_text())
        config["users"][0]["user"] = {"token": self.token}
        self.write(".kube/config", json.dumps(config))

        # The lab's own files are for root.
        for folder in (paths.SSH, paths.RUN_BIN, Path(os.environ["PIP_FIND_LINKS"].removeprefix("file://"))):
            shutil.copytree(folder, home / ("wheels" if folder not in (paths.SSH, paths.RUN_BIN) else folder.name))
        shutil.copy(paths.PKI / "ca.crt", home)
        for script in [home / "ssh/config", *(home / "bin" / name for name in ("ssh", "scp", "sftp"))]:
            script.write_text(script.read_text().replace(str(paths.RUN), str(home)))
        self.env = {
            "HOME": home,
            "PATH": f"{home}/bin:{Path(sys.executable).parent}:{os.defpath}",
            "LANG": "C.UTF-8",
            "SSL_CERT_FILE": home / "ca.crt",
            "PIP_NO_INDEX": 1,
            "PIP_FIND_LINKS": home / "wheels",
            "ANSIBLE_NOCOLOR": 1,
            "ANSIBLE_SSH_CONTROL_PATH_DIR": home / "cp",
            # Ansible would otherwise use the home folder in the system's list of users.
            "ANSIBLE_REMOTE_TEMP": home / "tmp",
        }

    def refusals(self):
        """A client may get by after one only by chance, as Helm does when a list outruns its refused watch."""
        events = map(json.loads, _requests()[self._earlier_requests :])
        return sorted(
            {event["responseStatus"]["message"] for event in events if event["responseStatus"]["code"] == 403}
        )

    def write(self, name, text):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)

    def run(self, *command, check=True):
        run("chown", "-hR", f"{UID}:{UID}", self.home, check=True)
        become = ["setpriv", f"--reuid={UID}", f"--regid={UID}", "--clear-groups"]
        if run(*become, sys.executable, "-c", "").returncode:
            # The checkout, with Python and the tools, is in a folder that only root may enter.
            become += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
        variables = [f"{name}={value}" for name, value in self.env.items()]
        return run(*become, "env", "-i", *variables, *command, cwd=self.home, check=check).stdout
