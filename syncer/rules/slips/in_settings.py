"""Slips in the settings: what is valid there, and probably not meant."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from syncer.rules.objects import PUBLIC, labels, selects
from syncer.rules.slips.census import Census, LabelUse, Rule, entries_of
from syncer.rules.slips.in_super import SuperView, WhyNot
from syncer.rules.slips.model import EXCEPTION, POLICY, SETTINGS, TENANT, Reason, Slip, did_you_mean
from syncer.rules.slips.selectors import contradiction, covers, part, terms_of
from syncer.rules.text import listed, plain, quoted
from syncer.settings import ExceptionSettings, Keep, PolicySettings, Selector, Settings
from syncer.spelling import closest, has_wildcard

_DEFAULT_SOURCES = frozenset(Settings().sources)


def _slip(rule: Rule, reason: Reason, text: str) -> Slip:
    kind, name = rule
    return Slip(kind, name, reason, f"The {kind.lower()} {plain(name)} {text}")


def of_file(settings: Settings, now: float) -> Iterator[Slip]:
    """What needs no cluster. A policy or an exception that is named here has no effect at all."""
    policies = settings.named_policies()
    for index, (name, policy) in enumerate(policies):
        if key := contradiction(policy.tenant_selector) or contradiction(policy.namespace_selector):
            text = (
                f"never applies: no value of the label {key} meets all that it asks. "
                "To match one of several values, list them under one operator In."
            )
            yield _slip((POLICY, name), Reason.NO_MATCH, text)
        elif earlier := next((each for each, wider in policies[:index] if _shadows(wider, policy)), None):
            text = (
                f"is shadowed and never applies: the earlier policy {plain(earlier)} matches all of its "
                "tenants. The first match wins, so put the narrower policy first."
            )
            yield _slip((POLICY, name), Reason.POLICY_SHADOWED, text)
    for name, exception in settings.named_exceptions():
        if exception.until is not None and exception.has_expired(now):
            when = datetime.fromtimestamp(exception.until, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
            text = f"expired on {when}, and adds nothing now. Remove it, or give it a later `until`."
            yield _slip((EXCEPTION, name), Reason.EXCEPTION_EXPIRED, text)
        elif not (exception.offer or exception.keep):
            text = "adds nothing: it has neither offer nor keep."
            yield _slip((EXCEPTION, name), Reason.EXCEPTION_UNUSED, text)


def _shadows(earlier: PolicySettings, later: PolicySettings) -> bool:
    by_tenant = covers(earlier.tenant_selector, later.tenant_selector)
    return by_tenant and covers(earlier.namespace_selector, later.namespace_selector)


def of_rules(view: SuperView, census: Census, idle: set[Rule]) -> Iterator[Slip]:
    """What the policies and exceptions refer to. The `idle` ones have been named by `of_file`.

    Settings may be written before the tenants and classes that they are for. So until there are tenants,
    only a near miss of something that exists is a slip.
    """
    for name, policy in census.settings.named_policies():
        if (rule := (POLICY, name)) not in idle:
            yield from _of_tenant_selectors(census, rule, policy)
            yield from _of_class_selector(view, census, rule, policy.class_selector)
            yield from _of_default_class(view, census, rule, policy)
            yield from _of_keep(census, rule, policy.keep)
    for name, exception in census.settings.named_exceptions():
        if (rule := (EXCEPTION, name)) not in idle:
            yield from _of_exception(view, census, rule, exception)
            yield from _of_keep(census, rule, exception.keep)
    for use, whose in ((census.tenant_labels, "has"), (census.namespace_labels, "is in a namespace with")):
        for id_, found, term in use.mistyped():
            text = (
                f"Tenant {id_} {whose} the label {plain(found)} where a policy names {term}, "
                f"so it may have the wrong policy. Did you mean {term}?"
            )
            yield Slip(TENANT, id_, Reason.MISTYPED_LABEL, text)
    for id_, keys in census.misplaced.items():
        for key in keys:
            text = (
                f"Tenant {id_} has {key} as an annotation, which no tenantSelector reads, "
                "so it may have the wrong policy. Make it a label."
            )
            yield Slip(TENANT, id_, Reason.MISTYPED_LABEL, text)


def _near_misses(selector: Selector, use: LabelUse, field: str, what: str) -> list[str]:
    return [
        f"names {term} in its {field}, which no {what} has, while some have {plain(found)}. "
        "One of the two is probably mistyped"
        for term in terms_of(selector)
        if (found := use.lookalike(term))
    ]


def _suggestion(selector: Selector, use: LabelUse) -> str:
    unused = [term for term in terms_of(selector) if not use.is_used(term)]
    if not unused or selects(selector, {}):
        return ""
    return f" None has the label {unused[0]}.{did_you_mean(use.suggestion(unused[0]))}"


def _of_tenant_selectors(census: Census, rule: Rule, policy: PolicySettings) -> Iterator[Slip]:
    is_unmatched = not census.selects_any(rule[1])
    if not is_unmatched:
        effect = "Those tenants may have the wrong policy."
    elif any(not (each.tenant_selector or each.namespace_selector) for each in census.settings.policies):
        effect = "The tenants that it was meant for get another policy."
    else:
        effect = "A tenant that no policy matches is offered every published class."
    misses = _near_misses(policy.tenant_selector, census.tenant_labels, "tenantSelector", "tenant")
    misses += _near_misses(
        policy.namespace_selector, census.namespace_labels, "namespaceSelector", "tenant's namespace"
    )
    for miss in misses:
        yield _slip(rule, Reason.NO_MATCH, f"{'matches no tenant. It ' * is_unmatched}{miss}. {effect}")
    # A policy that pauses is meant to match no tenant most of the time.
    if is_unmatched and census.tenants and not misses and not policy.paused:
        hint = _suggestion(policy.tenant_selector, census.tenant_labels) or _suggestion(
            policy.namespace_selector, census.namespace_labels
        )
        yield _slip(rule, Reason.NO_MATCH, f"matches no tenant.{hint} {effect}")


def _of_class_selector(view: SuperView, census: Census, rule: Rule, selector: Selector) -> Iterator[Slip]:
    if not view.has_all_kinds:
        return
    misses = _near_misses(selector, view.labels, "classSelector", "published object")
    for miss in misses:
        yield _slip(rule, Reason.NO_MATCH, f"{miss}, so its tenants may be offered the wrong classes.")
    is_deliberate = not selects(part(selector, PUBLIC), {PUBLIC: "true"})
    is_empty = rule[1] in view.policies_offering_nothing
    if is_empty and census.applies(rule) and not misses and not is_deliberate:
        text = "offers its tenants nothing: its classSelector matches no published object."
        yield _slip(rule, Reason.NO_MATCH, text + _suggestion(selector, view.labels))


def _of_default_class(view: SuperView, census: Census, rule: Rule, policy: PolicySettings) -> Iterator[Slip]:
    if not (name := policy.default_class) or not (census.applies(rule) or view.class_near(name)):
        return
    why = view.why_not_offered(name)
    source = view.public.get("StorageClass", {}).get(name)
    if not why and source and not selects(policy.class_selector, labels(source)):
        is_granted = any(name in each.offer for each in census.settings.exceptions)
        why = None if is_granted else WhyNot("its classSelector leaves out")
    if why:
        text = f"has the defaultClass {quoted(name)}, which {why.cause}, so its tenants have no default."
        yield _slip(rule, Reason.UNKNOWN_CLASS, text + why.hint)


def _of_exception(
    view: SuperView, census: Census, rule: Rule, exception: ExceptionSettings
) -> Iterator[Slip]:
    for pattern in exception.tenants:
        if census.tenants and not census.has_id_like(pattern):
            hint = did_you_mean(closest(pattern.replace("*", ""), census.tenants))
            text = f"matches no tenant with {quoted(pattern)}, so that entry grants nothing.{hint}"
            yield _slip(rule, Reason.EXCEPTION_UNUSED, text)
    for name in exception.offer:
        if (why := view.why_not_offered(name)) and (census.tenants or view.class_near(name)):
            text = f"cannot offer {name} to its tenants: {name} {why.cause}.{why.hint}"
            yield _slip(rule, Reason.UNKNOWN_CLASS, text)


def _of_keep(census: Census, rule: Rule, keep: Keep) -> Iterator[Slip]:
    """A wildcard may be there for future classes, and match nothing today. A plain name should match."""
    for entry in entries_of(keep):
        if census.keeps_any(rule, entry):
            continue
        has = f"has {quoted(entry.pattern)} in keep.{entry.field}"
        if missed := census.nearly_kept(rule, entry):
            text = f"{has}, so a tenant's class with {quoted(missed)} is not kept.{did_you_mean(missed)}"
            yield _slip(rule, Reason.NO_MATCH, text)
        elif census.applies(rule) and census.has_all_classes(rule) and not has_wildcard(entry.pattern):
            text = f"{has}, which matches no class in its tenants, so it keeps nothing. Mend or remove it."
            yield _slip(rule, Reason.NO_MATCH, text)


def wants_other_platforms(settings: Settings, has_tenants: bool) -> bool:
    """False if the operator has added a source and has tenants: the rest are then off on purpose.

    Listing only default sources shows no such choice, since the chart always writes a list.
    """
    return not has_tenants or set(settings.sources) <= _DEFAULT_SOURCES


def of_sources(settings: Settings, has_tenants: bool, present: Mapping[str, str]) -> Iterator[Slip]:
    """`present` has an object in super for each platform that the daemon was started without."""
    for source, sign in present.items():
        if source not in settings.sources and wants_other_platforms(settings, has_tenants):
            text = (
                f"The source {source} is off, so its clusters are not served, although super has "
                f"{plain(sign, 400)}. The sources that are on: {', '.join(settings.sources)}. "
                f"To add it, set `sources: [{', '.join((*settings.sources, source))}]` and restart."
            )
            yield Slip(SETTINGS, "sources", Reason.SOURCE_OFF, text)


def of_kinds(settings: Settings, public: Mapping[str, list[str]]) -> Iterator[Slip]:
    """`public` has the names of the objects with the public label, by kind that the settings leave out."""
    for kind, names in public.items():
        text = (
            f"The kind {kind} is off, so these are not published, although they have the label {PUBLIC}: "
            f"{listed(names, 3)}. To add it, set `kinds: [{', '.join((*settings.kinds, kind))}]` and restart."
        )
        yield Slip(SETTINGS, "kinds", Reason.NOT_PUBLISHED, text)
