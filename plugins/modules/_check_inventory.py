DOCUMENTATION = r"""
module: _check_inventory
short_description: Stop on variables that are misspelt, misplaced or invalid, and on a limit that skips the cluster
description: Private to this collection's roles; it may change in any release. It runs as an action on the controller.
author: The fractional.gpu authors
options:
  verb: {description: The playbook that asks., type: str, required: true}
"""
