DOCUMENTATION = r"""
module: _lock
short_description: Lock the cluster for the rest of the run, or unlock it
description: Private to this collection's roles; it may change in any release.
author: The fractional.gpu authors
options:
  verb: {description: The playbook that asks. Without it the lock is released., type: str}
"""
