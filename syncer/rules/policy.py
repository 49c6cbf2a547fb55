"""Which policy a tenant has, and what exceptions add to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from syncer.rules.objects import ALIAS, ALIAS_OF, Json, annotations, labels, name_of, selects
from syncer.settings import ExceptionSettings, Keep, Mode, PolicySettings, Settings, Withdrawal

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
    rules: PolicySettings
    keep: Keep  # that of `rules`, with what exceptions add
    also_offered: frozenset[str] = frozenset()  # the StorageClasses that exceptions add
    exceptions: tuple[str, ...] = ()  # their names

    def __hash__(self) -> int:
        """Only three fields are hashed, since every reconcile looks up its offer by policy."""
        return hash((self.name, self.mode, self.exceptions))

    def copy_labels(self, kind: str) -> dict[str, str | None]:
        """The platform's labels for a copy. None means that the label must be absent."""
        is_synced = kind in self.traits.synced_to_super
        return {key: None if is_synced else value for key, value in self.traits.copy_labels}

    def offers(self, source: Json) -> bool:
        """Whether the tenant gets this published object."""
        return selects(self.rules.class_selector, labels(source)) or self._is_also_offered(source)

    def _is_also_offered(self, source: Json) -> bool:
        """A class's aliases come with it, as they do under a selector."""
        if "provisioner" not in source:  # an object of another kind may have the same name
            return False
        alias_of = annotations(source).get(ALIAS_OF) if labels(source).get(ALIAS) == "true" else None
        return name_of(source) in self.also_offered or alias_of in self.also_offered

    def keeps(self, name: str, provisioner: str) -> bool:
        return matches(name, self.keep.names) or matches(provisioner, self.keep.provisioners)


def matches(text: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(text, pattern) for pattern in patterns)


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
        contact=settings.contact if rules.contact is None else rules.contact,
        grace_period=settings.grace_period if rules.grace_period is None else rules.grace_period,
        withdraw_delay=settings.withdraw_delay,
        withdrawal=rules.withdrawal or settings.withdrawal,
        stall_after=settings.stall_after,
        rules=rules,
        keep=rules.keep,
    )


def in_force(settings: Settings, now: float) -> list[tuple[str, ExceptionSettings]]:
    """The exceptions that have not expired, with their names."""
    return [(name, each) for name, each in settings.named_exceptions() if not each.has_expired(now)]


def with_exceptions(
    policy: Policy, tenant: str, exceptions: Sequence[tuple[str, ExceptionSettings]]
) -> Policy:
    """Each one that names the tenant adds to its policy. None takes anything away."""
    matching = {name: each for name, each in exceptions if matches(tenant, each.tenants)}
    if not matching:
        return policy
    keeps = [policy.keep, *(each.keep for each in matching.values())]
    keep = Keep(
        names=tuple(dict.fromkeys(name for each in keeps for name in each.names)),
        provisioners=tuple(dict.fromkeys(name for each in keeps for name in each.provisioners)),
    )
    offered = frozenset(name for each in matching.values() for name in each.offer)
    return replace(policy, keep=keep, also_offered=offered, exceptions=tuple(matching))
