"""Kubernetes' selectors, of labels and of a quota's scopes."""

from autopilot.clients.kubernetes import Object


def selects(selector: Object | None, labels: dict[str, str]) -> bool:
    """An empty selector takes everything, and an absent one nothing."""
    if selector is None:
        return False
    wanted, terms = selector.get("matchLabels") or {}, selector.get("matchExpressions") or []
    return wanted.items() <= labels.items() and all(holds(term, labels.get(term["key"])) for term in terms)


def holds(term: Object, value: str | None) -> bool:
    """For one of `matchExpressions`. The value is None where there is none."""
    is_listed, exists = value in (term.get("values") or []), value is not None
    return {"In": is_listed, "NotIn": not is_listed, "Exists": exists}.get(term["operator"], not exists)
