"""What can go wrong in kubelet when a plugin registers twice in a moment, as NVIDIA's does to take its node's config.

Kubelet may take the end of the first registration for the end of the second. Then it offers nothing, or it offers the
devices and rejects every pod that asks for one. Or it misses the plugin's real end, and goes on offering its resource.
"""

from .._base.objects import Object, dig, labels_of, name_of

# It publishes a plugin's devices with its next status, every 10 s.
PUBLISH_SECONDS = 15
# In its rejection of a pod.
LOST_PLUGIN = "has been stopped, which is unexpected"
LOST_PLUGIN_CAUSE = "kubelet has lost its link to the device plugin, and rejects every pod that asks for a GPU."
LOST_PLUGIN_FIX = "Delete the plugin's pod on that node, which stops no workload."
_SERVER = "node-role.kubernetes.io/control-plane"


def restart_advice(node: Object) -> str:
    version, is_server = str(dig(node, "status", "nodeInfo", "kubeletVersion")), _SERVER in labels_of(node)
    services = {"+k3s": ("k3s-agent", "k3s"), "+rke2": ("rke2-agent", "rke2-server")}
    service = next((names[is_server] for mark, names in services.items() if mark in version), "kubelet")
    return f"On {name_of(node)}, run `sudo systemctl restart {service}`, which stops no container"
