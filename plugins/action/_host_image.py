from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    """Brings the archive to the host for as long as the module runs."""

    TRANSFERS_FILES = True

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        arguments, shell = dict(self._task.args), self._connection._shell
        try:
            if arguments.get("archive") and not self._task.check_mode:
                copy = shell.join_path(shell.tmpdir, "image.tar")
                self._transfer_file(arguments["archive"], copy)
                self._fixup_perms2((shell.tmpdir, copy), execute=False)
                arguments["archive"] = copy
            return dict(self._execute_module(module_args=arguments, task_vars=task_vars))
        finally:
            self._remove_tmp_path(shell.tmpdir)
