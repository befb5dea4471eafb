"""Writes the agent's report into an annotation of its Node, where the scheduler and the playbooks read it."""

import json
import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

from ..kube import ApiError
from ..names import LIMIT_TRIAL, PROFILE_LABEL, REPORT_ANNOTATION, REPORT_VERSION, REPORTED_UID_LENGTH

# How long our own write may take to come back through the watch, and the pause after one that failed.
_SETTLE_SECONDS = 1

log = logging.getLogger(__name__)


class Reporter:
    def __init__(self, patch_node: Callable[[dict[str, Any]], None], pod_uid: str) -> None:
        self._patch_node, self._pod_uid = patch_node, pod_uid[:REPORTED_UID_LENGTH]
        self._written: str | None = None
        self._tried = float("-inf")
        self._label_wanted, self._labelled = False, float("-inf")
        self._said: set[str] = set()
        # Since when the Node object has said that the node is closed.
        self.closed_since: float | None = None

    def write(self, node: Mapping[str, Any], report: Mapping[str, Any]) -> None:
        self._log_problems(report)
        # A node that is being restored keeps its last report: uninstall learns from it who holds slices.
        if PROFILE_LABEL not in node["metadata"].get("labels", {}):
            return
        whole = {"version": REPORT_VERSION, "pod": self._pod_uid, **report}
        text = json.dumps(whole, separators=(",", ":"), sort_keys=True)
        is_news = self._written is not None and text != self._written
        settled = time.monotonic() - self._tried >= _SETTLE_SECONDS
        in_place = text == self._written == node["metadata"].get("annotations", {}).get(REPORT_ANNOTATION)
        if in_place or not (is_news or settled):
            return
        self._written = None
        try:
            self._patch_node({"metadata": {"annotations": {REPORT_ANNOTATION: text}}})
        except ApiError as error:
            log.warning("cannot write the report: %s", error)
        else:
            self._written = text
        self._tried = time.monotonic()
        if report["open"]:
            self.closed_since = None
        elif self._written:
            self.closed_since = self.closed_since or self._tried

    def call_trial(self, node: Mapping[str, Any], is_wanted: bool) -> None:
        is_called = LIMIT_TRIAL in node["metadata"].get("labels", {})
        is_news = is_wanted != self._label_wanted
        if is_called != is_wanted and (is_news or time.monotonic() - self._labelled >= _SETTLE_SECONDS):
            self._label_wanted, self._labelled = is_wanted, time.monotonic()
            try:
                self._patch_node({"metadata": {"labels": {LIMIT_TRIAL: "true" if is_wanted else None}}})
            except ApiError as error:
                log.warning("cannot change the label %s: %s", LIMIT_TRIAL, error)

    def _log_problems(self, report: Mapping[str, Any]) -> None:
        problems = {f"GPU {c['index']} is not offered: {c['problem']}" for c in report["cards"] if c["problem"]}
        problems |= {report["problem"]} if report["problem"] else set()
        for news in sorted(problems - self._said):
            log.warning("%s", news)
        self._said = problems
