"""The lab's certificate authority, new at each start."""

import base64
import json
from pathlib import Path

from lab import paths
from lab.shell import run
from lab.topology import API_PORT, GATEWAY

CA = paths.PKI / "ca.crt"
CA_KEY = paths.PKI / "ca.key"


def create_authority() -> None:
    paths.PKI.mkdir()
    _certificate("ca", "/CN=lab", ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign,cRLSign"])


def issue(name: str, subject: str, serves: list[str] | None = None) -> tuple[Path, Path]:
    """Returns certificate and key: a server's for the `serves` names (DNS:... or IP:...), or else a client's."""
    extensions = ["basicConstraints=CA:FALSE", "keyUsage=critical,digitalSignature"]
    if serves:
        extensions += ["extendedKeyUsage=serverAuth", f"subjectAltName={','.join(serves)}"]
    else:
        extensions += ["extendedKeyUsage=clientAuth"]
    return _certificate(name, subject, extensions, "-CA", CA, "-CAkey", CA_KEY)


def kubeconfig(name: str, subject: str) -> str:
    def data(path: Path) -> str:
        return base64.b64encode(path.read_bytes()).decode()

    certificate, key = issue(name, subject)
    cluster = {"server": f"https://{GATEWAY}:{API_PORT}", "certificate-authority-data": data(CA)}
    user = {"client-certificate-data": data(certificate), "client-key-data": data(key)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": name}}],
        "current-context": "lab",
    }
    return json.dumps(config, indent=2)


def _certificate(name: str, subject: str, extensions: list[str], *signer: str | Path) -> tuple[Path, Path]:
    certificate, key = paths.PKI / f"{name}.crt", paths.PKI / f"{name}.key"
    identifiers = ["subjectKeyIdentifier=hash", "authorityKeyIdentifier=keyid"]
    run(
        *(paths.VENV_BIN / "openssl", "req", "-x509", "-config", "/dev/null", "-days", "365", "-subj", subject),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", key, "-out", certificate),
        *(argument for extension in extensions + identifiers for argument in ("-addext", extension)),
        *signer,
    )
    return certificate, key
