from __future__ import annotations

DOCUMENTATION = r"""
module: _host_info
short_description: Read what identifies a host, and our images on it
description: Private to this collection's roles; it may change in any release.
author: The fractional.gpu authors
options: {}
"""

from typing import Any

from ..module_utils import _host, _images, _module
from ..module_utils._containerd import Containerd

ARGUMENTS: dict[str, object] = {}


def work(_params: dict[str, Any], _check_mode: bool) -> dict[str, Any]:
    containerd = Containerd.find()
    images = containerd.images() if containerd else {}
    return {
        **_host.describe(),
        "containerd": containerd is not None,
        "cdi": containerd.has_cdi() if containerd else None,
        "pinned_images": [name for name, pinned in images.items() if pinned],
        "recorded_images": _images.recorded(),
    }


if __name__ == "__main__":
    _module.run(ARGUMENTS, work)
