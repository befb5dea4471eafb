from __future__ import annotations

DOCUMENTATION = r"""
module: _host_info
short_description: Read what identifies a host, what we have done on it, and what it needs
description: Private to this collection's roles; it may change in any release.
author: The fractional.gpu authors
extends_documentation_fragment: fractional.gpu._host
options:
  survey: {description: Also find what the roles driver and toolkit would do., type: bool, required: true}
  examine: {description: Also gather what doctor looks at., type: bool, default: false}
"""

from typing import Any

from ..module_utils import _host, _images, _module, _runtime_state, _survey, _undo
from ..module_utils._containerd import Containerd
from ..module_utils._doctor import read_host

ARGUMENTS = {
    **_module.HOST_OPTIONS,
    "survey": {"type": "bool", "required": True},
    "examine": {"type": "bool", "default": False},
}


def work(params: dict[str, Any], _check_mode: bool) -> dict[str, Any]:
    containerd, runtime = Containerd.find(), _runtime_state.find()
    images = containerd.images() if containerd else {}
    return {
        **_host.describe(),
        "containerd": containerd is not None,
        "cdi": runtime.has_cdi if runtime else None,
        "pinned_images": [name for name, pinned in images.items() if pinned],
        "recorded_images": _images.recorded(),
        "prepared": bool(_undo.load()["parts"]),
        "work": _survey.survey(params["settings"]) if params["survey"] else {},
        "examined": read_host.examine() if params["examine"] else {},
    }


if __name__ == "__main__":
    _module.run(ARGUMENTS, work)
