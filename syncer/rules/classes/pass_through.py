"""Classes for tenants whose nodes are virtual machines in super.

Super's drivers do not run in such a tenant. One that does passes each claim on to a class of super.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from syncer.rules.classes import copies
from syncer.rules.classes.copies import Published
from syncer.rules.kinds import STORAGE_CLASS
from syncer.rules.objects import Json
from syncer.rules.policy import Policy


class Driver(NamedTuple):
    provisioner: str
    class_parameter: str  # it names the class in super
    parameters: Mapping[str, str] = {}
    attaches_unbound_claims: bool = True  # WaitForFirstConsumer in super binds a claim only on attachment


# By the value of `passThrough`. Changing a provisioner or a parameter replaces the copies in every tenant.
DRIVERS = {
    "kubevirt": Driver("csi.kubevirt.io", "infraStorageClassName", {"bus": "scsi"}),
    "harvester": Driver("driver.harvesterhci.io", "hostStorageClass", attaches_unbound_claims=False),
}


def driver_of(policy: Policy) -> Driver | None:
    """None also for a tenant on super's nodes, whose claims reach super without a driver."""
    return DRIVERS.get(policy.rules.pass_through) if policy.traits.own_nodes else None


def is_driver(provisioner: str) -> bool:
    return any(driver.provisioner == provisioner for driver in DRIVERS.values())


def rewrite(driver: Driver, item: Published) -> Published:
    """Of super's fields, only expansion carries over. The others apply to the claim in super."""
    spec = {
        "provisioner": driver.provisioner,
        "parameters": {**driver.parameters, driver.class_parameter: item.name},
        # This deletes the claim in super, and super's own reclaimPolicy then decides about the data.
        "reclaimPolicy": "Delete",
        "volumeBindingMode": "Immediate",
        "allowVolumeExpansion": item.spec.get("allowVolumeExpansion") is True,
    }
    return copies.with_spec(STORAGE_CLASS, item, spec)


def why_ignored(policy: Policy) -> str | None:
    """A clause for the operator, if this tenant's `passThrough` has no effect."""
    if policy.rules.pass_through == "none" or policy.traits.own_nodes or not policy.traits.is_known:
        return None
    return (
        f"passThrough: {policy.rules.pass_through} is ignored for tenants on super's nodes, which get plain "
        "copies. Narrow the policy's selectors to tenants with their own nodes"
    )


def why_unfit(policy: Policy, source: Json) -> str | None:
    """A clause for the operator, if this published class cannot work through the policy's driver."""
    driver = driver_of(policy)
    if driver is None or driver.attaches_unbound_claims or not policy.offers(source):
        return None
    if source.get("volumeBindingMode") != "WaitForFirstConsumer":
        return None
    return (
        f"it waits for a consumer, and passThrough: {policy.rules.pass_through} attaches only bound volumes, "
        "so pods may never start. Offer these tenants a class with volumeBindingMode: Immediate instead"
    )


def cure(policy: Policy, running: Collection[str]) -> str:
    """A sentence for the operator of a tenant that runs these drivers, and not that of a copy."""
    chosen = driver_of(policy)
    for setting, driver in DRIVERS.items():
        if driver is not chosen and driver.provisioner in running:
            return f"It runs {driver.provisioner}, so set passThrough: {setting} in its policy."
    if chosen:
        return "Install that driver there, or change passThrough in its policy."
    return (
        f"If its nodes are virtual machines in super, set passThrough ({' or '.join(DRIVERS)}) in its "
        "policy. Otherwise install the driver there, or leave the class out with classSelector."
    )
