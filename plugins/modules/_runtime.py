from __future__ import annotations

DOCUMENTATION = r"""
module: _runtime
short_description: Give the container runtime NVIDIA's handler and CDI, or undo that
description: Private to this collection's roles; it may change in any release.
author: The fractional.gpu authors
extends_documentation_fragment: fractional.gpu._host
options:
  state:
    description: After present or absent has restarted the runtime, the change is either confirmed or rolled back.
    type: str
    choices: [present, absent, confirmed, rolled-back]
    required: true
"""

from typing import Any

from ..module_utils import _module, _runtime

ARGUMENTS = {
    **_module.HOST_OPTIONS,
    "state": {"type": "str", "choices": ["present", "absent", "confirmed", "rolled-back"], "required": True},
}


def work(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    settings, state = params["settings"], params["state"]
    if state == "confirmed":
        _runtime.confirm()
        return {}
    if state == "rolled-back":
        return {
            "changed": True,
            "outcome": _runtime.roll_back(settings["timeout"]),
        }
    return (_runtime.ensure if state == "present" else _runtime.remove)(settings, check_mode)


if __name__ == "__main__":
    _module.change_host(ARGUMENTS, work)
