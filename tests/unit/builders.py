"""Offers and tenants for the pure rules."""

from syncer.rules import policy
from syncer.rules.available import AvailableClasses
from syncer.rules.classes import copies
from syncer.rules.classes.plan import Action, decide, preview
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.offer import Observed, Offer
from syncer.settings import Settings


def offer_of(*sources, own_nodes=False, **rules):
    settings = Settings.model_validate({"policies": [rules]})
    chosen = policy.choose(settings, policy.Traits(own_nodes), {}, {})
    items = (copies.publish(STORAGE_CLASS, source) for source in sources)
    return Offer(STORAGE_CLASS, chosen, {item.name: item for item in items if item})


def stored(obj):
    return {**obj, "metadata": {"uid": "uid", **obj["metadata"]}}


def available_in(offer, tenant):
    found = {name: Observed.of(STORAGE_CLASS, obj) for name, obj in tenant.items()}
    return AvailableClasses(offer, found, {name: each for name, each in found.items() if each.is_default})


def step_for(offer, name, tenant, **options):
    return decide(available_in(offer, tenant), name, tenant.get(name), **options)


def take(step, name, tenant):
    if step.body:
        tenant[name] = stored(step.body)
    elif step.action is not Action.REPORT:
        del tenant[name]


def converged(offer, tenant=()):
    tenant = dict(tenant)
    for name, step in list(preview(offer, tenant)):
        take(step, name, tenant)
    return tenant


def defaults_of(tenant):
    return {name for name, obj in tenant.items() if STORAGE_CLASS.is_default(obj)}
