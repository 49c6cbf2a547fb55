"""Which policy a tenant has."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from syncer.rules.objects import Json, labels, selects
from syncer.settings import Mode, PolicySettings, Settings, Withdrawal

_NO_MATCH = PolicySettings()


@dataclass(frozen=True)
class Traits:
    """What a tenant's platform says of it."""

    own_nodes: bool = False  # and so its own storage drivers
    copy_labels: tuple[tuple[str, str], ...] = ()  # these keep the platform's own sync off our copies
    # Kinds that the platform copies from the tenant into super. The tenant's own objects of these kinds
    # work, and so do our copies, but only without `copy_labels`.
    synced_to_super: frozenset[str] = frozenset()
    deletes_classes: bool = False  # the platform removes tenant-made classes itself, without a word
    class_sync_advice: str = ""  # how an operator stops the platform's own class sync, as a sentence

    @property
    def own_classes_work(self) -> bool:
        return self.own_nodes or "StorageClass" in self.synced_to_super


@dataclass(frozen=True)
class Policy:
    """All the settings that apply to one tenant. Two policies are equal when their content is."""

    name: str  # empty if no policy of the settings matches
    traits: Traits
    mode: Mode
    contact: str
    grace_period: float
    withdraw_delay: float
    withdrawal: Withdrawal
    stall_after: float
    rules: PolicySettings = field(hash=False)  # a selector holds a dict

    def copy_labels(self, kind: str) -> dict[str, str | None]:
        """The platform's labels for a copy. None means that the label must be absent."""
        is_synced = kind in self.traits.synced_to_super
        return {key: None if is_synced else value for key, value in self.traits.copy_labels}

    def offers(self, source: Json) -> bool:
        """Whether the tenant gets this published object."""
        return selects(self.rules.class_selector, labels(source))

    def keeps(self, name: str, provisioner: str) -> bool:
        keep = self.rules.keep
        return any(fnmatchcase(name, pattern) for pattern in keep.names) or any(
            fnmatchcase(provisioner, pattern) for pattern in keep.provisioners
        )


def choose(
    settings: Settings,
    traits: Traits,
    tenant_labels: Mapping[str, str] | None,
    namespace_labels: Mapping[str, str] | None,
) -> Policy | None:
    """The first policy that matches. Labels of None are unknown: if they could decide, there is no answer."""
    for index, rules in enumerate(settings.policies):
        tests = ((rules.tenant_selector, tenant_labels), (rules.namespace_selector, namespace_labels))
        results = [
            None if found is None else selects(selector, found) for selector, found in tests if selector
        ]
        if False not in results:
            name = rules.name or f"policies[{index}]"
            return None if None in results else _policy(name, settings, rules, traits)
    return _policy("", settings, _NO_MATCH, traits)


def _policy(name: str, settings: Settings, rules: PolicySettings, traits: Traits) -> Policy:
    return Policy(
        name=name,
        traits=traits,
        mode=rules.mode or ("allow" if traits.own_classes_work else settings.mode),
        contact=settings.contact,
        grace_period=settings.grace_period,
        withdraw_delay=settings.withdraw_delay,
        withdrawal=rules.withdrawal or settings.withdrawal,
        stall_after=settings.stall_after,
        rules=rules,
    )
