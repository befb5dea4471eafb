"""Our rule in the affinity of somebody's DaemonSet, which keeps it off the nodes that we took. Pure."""

from __future__ import annotations

from ._cluster import Object
from ._controllers import REQUIRED, required_terms
from ._marks import merged
from ._stack import TAKEN_LABEL

FIELD = "template.spec.affinity"
_RULE = {"key": TAKEN_LABEL, "operator": "DoesNotExist"}


def with_rule(affinity: Object | None) -> Object:
    def narrowed(term: Object) -> Object:
        rules = term.get("matchExpressions") or []
        # An empty term matches no node, and with our rule would match all others.
        is_empty = not rules and not term.get("matchFields")
        return term if is_empty or _RULE in rules else {**term, "matchExpressions": [*rules, _RULE]}

    terms = [narrowed(term) for term in required_terms({"affinity": affinity})]
    return _with_terms(affinity, terms or [{"matchExpressions": [_RULE]}])


def _with_terms(affinity: Object | None, terms: list[Object]) -> Object:
    return dict(merged(affinity, {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}))
