"""The control plane, and what a distribution would put into a new cluster."""

import http.client
import json
import ssl
from pathlib import Path
from typing import Any

from lab import paths, pki
from lab.daemons import Daemons
from lab.shell import Argv, LabError, render, run, write
from lab.topology import API_PORT, API_SERVICE_ADDRESS, DNS_SERVICE_ADDRESS, GATEWAY, SERVICE_NETWORK, Node

_ETCD = "http://127.0.0.1:2379"
_SERVICE_ACCOUNT_KEY = paths.PKI / "service-accounts.key"


class Api:
    """Reads from the API server as its administrator; cheaper to poll than kubectl."""

    def __init__(self) -> None:
        self._tls = ssl.create_default_context(cafile=pki.CA)
        self._tls.load_cert_chain(paths.PKI / "admin.crt", paths.PKI / "admin.key")

    def get(self, path: str) -> str:
        connection = http.client.HTTPSConnection(GATEWAY, API_PORT, context=self._tls, timeout=60)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            body = response.read().decode()
        except (OSError, http.client.HTTPException) as error:
            raise LabError(f"GET {path}: {error}") from error
        finally:
            connection.close()
        if response.status != http.HTTPStatus.OK:
            raise LabError(f"GET {path}: {body}")
        return body

    def lacks(self, *resources: str) -> str | None:
        try:
            for resource in resources:
                self.get(resource)
        except LabError as error:
            return str(error)
        return None

    def unready(self) -> str | None:
        return self.lacks("/readyz", "/api/v1/namespaces/kube-system")


def start_api_server(daemons: Daemons, kubernetes: Path) -> None:
    etcd = {"data-dir": paths.PRIVATE / "etcd", "listen-client-urls": _ETCD, "advertise-client-urls": _ETCD}
    daemons.start("etcd", _command(kubernetes / "bin/etcd", etcd))

    write(paths.KUBECONFIG, pki.kubeconfig("admin", "/O=system:masters/CN=admin"), 0o600)
    names = ["kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"]
    serves = [f"IP:{GATEWAY}", f"IP:{API_SERVICE_ADDRESS}", *(f"DNS:{name}" for name in names)]
    certificate, key = pki.issue("kube-apiserver", "/CN=kube-apiserver", serves)
    client_certificate, client_key = pki.issue("kubelet-client", "/O=system:masters/CN=kube-apiserver")
    run("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", _SERVICE_ACCOUNT_KEY)
    flags = {
        "etcd-servers": _ETCD,
        # This etcd cannot tell a cache that it is current, so a new watch would fail until its kind next changed.
        "feature-gates": "WatchList=false",
        "advertise-address": GATEWAY,
        "bind-address": GATEWAY,
        "secure-port": API_PORT,
        "service-cluster-ip-range": SERVICE_NETWORK,
        "tls-cert-file": certificate,
        "tls-private-key-file": key,
        "client-ca-file": pki.CA,
        "kubelet-client-certificate": client_certificate,
        "kubelet-client-key": client_key,
        "kubelet-preferred-address-types": "InternalIP",
        "service-account-issuer": "https://kubernetes.default.svc.cluster.local",
        "service-account-key-file": _SERVICE_ACCOUNT_KEY,
        "service-account-signing-key-file": _SERVICE_ACCOUNT_KEY,
        "authorization-mode": "Node,RBAC",
        "enable-admission-plugins": "NodeRestriction",
        "admission-control-config-file": paths.FILES / "admission.yaml",
        "audit-policy-file": paths.FILES / "audit.yaml",
        "audit-log-path": paths.AUDIT_LOG,
        "allow-privileged": "true",
        "enable-aggregator-routing": "true",  # it has a route to pods, and none to service addresses
    }
    daemons.start("kube-apiserver", _command(kubernetes / "bin/kube-apiserver", flags))


def start_controllers(daemons: Daemons, kubernetes: Path) -> None:
    controller_manager = {
        "root-ca-file": pki.CA,
        "service-account-private-key-file": _SERVICE_ACCOUNT_KEY,
        "use-service-account-credentials": "true",
        "flex-volume-plugin-dir": paths.PRIVATE / "flex-volumes",
    }
    for name, own in {"kube-controller-manager": controller_manager, "kube-scheduler": {}}.items():
        kubeconfig = write(paths.PKI / f"{name}.kubeconfig", pki.kubeconfig(name, f"/CN=system:{name}"))
        flags = {"kubeconfig": kubeconfig, "leader-elect": "false", "secure-port": 0, **own}
        daemons.start(name, _command(kubernetes / "bin" / name, flags))


def add_distribution_objects(nodes: list[Node]) -> None:
    documents = [render("dns-service.yaml", address=DNS_SERVICE_ADDRESS)]
    if any(node.layout == "k3s" for node in nodes):
        documents.append((paths.FILES / "k3s-runtimes.yaml").read_text())
    run("kubectl", "create", "--validate=false", "--field-manager=deploy", "-f", "-", stdin="---\n".join(documents))


def unready_nodes(api: Api, nodes: list[Node]) -> str | None:
    registered = {item["metadata"]["name"]: item for item in json.loads(api.get("/api/v1/nodes"))["items"]}
    reasons = {node.name: _why_unready(registered.get(node.kubernetes_name)) for node in nodes}
    return "; ".join(f"{name}: {reason}" for name, reason in reasons.items() if reason) or None


def unready_namespaces(api: Api) -> str | None:
    needed = ("serviceaccounts/default", "configmaps/kube-root-ca.crt")
    return api.lacks(*(f"/api/v1/namespaces/{name}/{item}" for name in ("default", "kube-system") for item in needed))


def _why_unready(node: dict[str, Any] | None) -> str | None:
    if node is None:
        return "not registered"
    for condition in node["status"]["conditions"]:
        if condition["type"] == "Ready" and condition["status"] != "True":
            return str(condition["message"])
    return ", ".join(f"tainted {taint['key']}" for taint in node["spec"].get("taints", []))


def _command(program: Path, flags: dict[str, Any]) -> Argv:
    return [program, *(f"--{name}={value}" for name, value in flags.items())]
