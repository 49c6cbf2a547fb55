"""Claims, counterparts and the facts that the rules of a diagnosis are given."""

from dataclasses import replace

from syncer.rules.available import AvailableClasses
from syncer.rules.claims.claim import Claim
from syncer.rules.claims.counterparts import Counterpart, Phase, Report
from syncer.rules.claims.facts import Facts
from syncer.rules.claims.quotas import ANY_SIZE
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.offer import Observed
from tests.support.objects import DEFAULT, local_storage, published, storage_class
from tests.unit.builders import converged, offer_of

GI = 2**30
LAZY = published("lazy", volumeBindingMode="WaitForFirstConsumer")


def available_with(*, default=False, own_nodes=False, traits=None, **rules):
    """Offered: standard, lazy, and gp2, which the tenant's own blocks. `gone` is a copy that lingers."""
    sources = [published("standard", annotations=DEFAULT if default else {}), LAZY, published("gp2")]
    rules = {"mode": "warn", "keep": {"names": ["kept", "local"]}, **rules}
    tenant = converged(offer_of(*sources, published("gone"), **rules))
    for own in (storage_class("mine"), storage_class("kept"), local_storage("local"), local_storage("gp2")):
        tenant[own["metadata"]["name"]] = own
    present = {name: Observed.of(STORAGE_CLASS, obj) for name, obj in tenant.items()}
    defaults = {name: found for name, found in present.items() if found.is_default}
    offer = offer_of(*sources, own_nodes=own_nodes, **rules)
    if traits:
        offer = replace(offer, policy=replace(offer.policy, traits=traits))
    return AvailableClasses(offer, present, defaults, {"gone"})


def pending(name="standard", **fields):
    return Claim("uid", 100.0, name, None, True, False, False, None, GI)._replace(**fields)


def bound(name="standard", **fields):
    return pending(name, pending=False, has_volume=True, capacity=GI)._replace(**fields)


def normal(reason, time=1.0):
    return Report(False, time, reason, "")


def failed(reason="ProvisioningFailed", time=1.0, message="pool 7f3 is full"):
    return Report(True, time, reason, message)


def waiting(report=None, **fields):
    return Counterpart(Phase.PENDING, GI, report=report, **fields)


def resizing(report=None):
    return Counterpart(Phase.RESIZING, 2 * GI, report=report)


MISSING, BOUND = Counterpart(Phase.MISSING), Counterpart(Phase.BOUND, GI)


def facts_of(made, counterpart=None, available=None, limits=(), sizes=ANY_SIZE):
    in_super = LAZY if counterpart and counterpart.class_name == "lazy" else None
    return Facts("apps/data", made, available or available_with(), limits, sizes, counterpart, in_super)
