from __future__ import annotations

DOCUMENTATION = r"""
name: _settings
short_description: The gpu_sharing variables without their prefix, checked and with their defaults
description: Private to this collection's roles; it may change in any release.
author: The fractional.gpu authors
"""

from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

from ..module_utils._findings import GpuError
from ..plugin_utils import _settings


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: Any = None, **kwargs: Any) -> list[Any]:
        try:
            return [_settings.read(variables, self._templar.template)]
        except GpuError as error:
            raise AnsibleError(str(error)) from None
