"""Where the lab keeps things."""

from pathlib import Path

SOURCE = Path(__file__).resolve().parent
CHECKOUT = SOURCE.parent
FILES = SOURCE / "files"
TEMPLATES = SOURCE / "templates"
VENV_BIN = CHECKOUT / ".venv/bin"

STATE = CHECKOUT / ".lab"
BUILD = STATE / "build"
HOME = STATE / "home"  # caches of the commands run through `exec`
LOGS = STATE / "logs"  # kept until the next `up`
AUDIT_LOG = LOGS / "audit.log"

RUN = STATE / "run"  # one running lab; removed by `down`
KUBECONFIG = RUN / "kubeconfig"
PKI = RUN / "pki"
SSH = RUN / "ssh"
RUN_BIN = RUN / "bin"

# On the lab's private /run, so it exists only for processes inside the lab.
PRIVATE = Path("/run/gpu-lab")
