"""What is valid in the settings, and probably not meant."""

from collections.abc import Iterator
from datetime import UTC, datetime

from syncer.rules.objects import selects
from syncer.rules.text import plain
from syncer.settings import Selector, Settings

_ANY_OTHER = "?"  # no selector can name this value


def warnings(settings: Settings, now: float) -> Iterator[str]:
    policies = settings.named_policies()
    for index, (name, later) in enumerate(policies):
        for earlier_name, earlier in policies[:index]:
            if _covers(earlier.tenant_selector, later.tenant_selector) and _covers(
                earlier.namespace_selector, later.namespace_selector
            ):
                yield (
                    f"policy {plain(name)} is shadowed and never applies: "
                    f"the earlier policy {plain(earlier_name)} matches all of its tenants"
                )
                break
    for name, exception in settings.named_exceptions():
        if exception.until is not None and exception.has_expired(now):
            when = datetime.fromtimestamp(exception.until, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
            yield f"exception {plain(name)} expired on {when}"
        elif not (exception.offer or exception.keep):
            yield f"exception {plain(name)} adds nothing: it has neither offer nor keep"


def _covers(wide: Selector, narrow: Selector) -> bool:
    """Whether `wide` selects all that `narrow` does. A selector tests each key alone, and so can we."""
    for key in {*wide.match_labels, *(rule.key for rule in wide.match_expressions)}:
        wider, narrower = _part(wide, key), _part(narrow, key)
        values = {_ANY_OTHER, *wider.match_labels.values(), *narrower.match_labels.values()}
        values.update(*(rule.values for rule in (*wider.match_expressions, *narrower.match_expressions)))
        for labels in ({}, *({key: value} for value in values)):
            if selects(narrower, labels) and not selects(wider, labels):
                return False
    return True


def _part(selector: Selector, key: str) -> Selector:
    return Selector.model_construct(
        match_labels={key: selector.match_labels[key]} if key in selector.match_labels else {},
        match_expressions=tuple(rule for rule in selector.match_expressions if rule.key == key),
    )
