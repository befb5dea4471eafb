"""The node agent: kubelet's device plugin for GPU memory."""
