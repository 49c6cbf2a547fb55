"""Which policy a tenant has, and what exceptions add to it."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from syncer.rules.classes import aliases
from syncer.rules.objects import Json, labels, name_of, selects
from syncer.settings import ExceptionSettings, Keep, Mode, PolicySettings, Settings, Withdrawal

_NO_MATCH = PolicySettings()
_WILDCARD = re.compile(r"[*?]")


@dataclass(frozen=True)
class PassesOn:
    """What of a tenant's claim its platform passes on to the claim's counterpart in super."""

    class_name: bool = True  # unchanged
    class_annotation: bool = True  # volume.beta.kubernetes.io/storage-class
    resize: bool = True
    retry: bool = False  # a new annotation on the claim makes the platform retry what super refused
    snapshots: bool = True  # the VolumeSnapshot that it restores from
    populators: bool = True  # the custom object that its dataSourceRef names
    ephemeral_volumes: bool = False  # a pod's reach super as they are, and super itself makes their claims


@dataclass(frozen=True)
class Traits:
    """What a tenant's platform does with classes and claims. Each platform declares its own."""

    own_nodes: bool = False  # the tenant has its own nodes, and so its own storage drivers
    may_have_own_nodes: bool = False  # the platform cannot tell, so a policy's `passThrough` says it
    # Labels that make the platform's own class sync skip our copies.
    copy_labels: tuple[tuple[str, str], ...] = ()
    # Kinds that the platform copies from the tenant into super, under other names. The tenant's own
    # objects of these kinds work. Our copies work only if they are synced too, so they lack `copy_labels`.
    synced_to_super: frozenset[str] = frozenset()
    passes_on: PassesOn = PassesOn()
    own_volumes_work: bool = False  # it copies the tenant's PersistentVolumes into super
    syncs_only_selected_classes: bool = False  # it drops a claim whose class in super fails its selector
    deletes_classes: bool = False  # the platform deletes tenant-made classes itself, with no Event
    copies_private_classes: bool = False  # its class sync tries super's classes, published or not
    class_sync_advice: str = ""  # a sentence that tells an operator how to stop the platform's class sync
    is_known: bool = True  # False while the platform's settings for this tenant cannot be read

    @property
    def own_classes_work(self) -> bool:
        return self.own_nodes or "StorageClass" in self.synced_to_super

    def serves_own_volumes(self, provisioner: str) -> bool:
        """Whether a tenant's class of this provisioner works, by binding the volumes that it makes."""
        return self.own_volumes_work and provisioner == aliases.NO_PROVISIONER


@dataclass(frozen=True, slots=True)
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
    share_catalogue: bool
    rules: PolicySettings
    keep: Keep  # that of `rules`, with what exceptions add
    also_offered: frozenset[str] = frozenset()  # the StorageClasses that exceptions add
    exceptions: tuple[str, ...] = ()  # their names

    def __hash__(self) -> int:
        """Of three fields only, for speed: every reconcile looks up its offer by policy."""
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
        alias_of = aliases.source_of(source) if aliases.is_twin(source) else None
        return name_of(source) in self.also_offered or alias_of in self.also_offered

    def keeps(self, name: str, provisioner: str) -> bool:
        is_listed = matches(name, self.keep.names) or matches(provisioner, self.keep.provisioners)
        return is_listed or self.traits.serves_own_volumes(provisioner)


def matches(text: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(text, pattern) for pattern in patterns)


def choose(
    settings: Settings,
    traits: Traits,
    tenant_labels: Mapping[str, str] | None,
    namespace_labels: Mapping[str, str] | None,
) -> Policy | None:
    """The first policy that matches, or None if that depends on labels that are unknown (given as None)."""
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
    is_guest = traits.may_have_own_nodes and rules.pass_through != "none"
    return Policy(
        name=name,
        traits=replace(traits, own_nodes=True) if is_guest else traits,
        mode=rules.mode or ("allow" if traits.own_classes_work or not traits.is_known else settings.mode),
        contact=settings.contact if rules.contact is None else rules.contact,
        grace_period=settings.grace_period if rules.grace_period is None else rules.grace_period,
        withdraw_delay=settings.withdraw_delay,
        withdrawal=rules.withdrawal or settings.withdrawal,
        stall_after=settings.stall_after,
        share_catalogue=settings.share_catalogue if rules.share_catalogue is None else rules.share_catalogue,
        rules=rules,
        keep=rules.keep,
    )


class Policies:
    """Gives tenants their policies, under one version of the settings and the exceptions in force at `now`.

    Tenants whose policies are equal get the same object.
    """

    def __init__(self, settings: Settings, now: float) -> None:
        self.settings = settings
        self.exceptions = [
            (name, each) for name, each in settings.named_exceptions() if not each.has_expired(now)
        ]
        ends = [each.until for each in settings.exceptions if each.until is not None]
        # Between these two times, the same exceptions are in force.
        self.valid_from = max((end for end in ends if end <= now), default=-math.inf)
        self.valid_until = min((end for end in ends if end > now), default=math.inf)
        self._shared: dict[Policy, Policy] = {}
        # Indexes into `exceptions`, by a pattern's text before its first wildcard. A tenant is
        # matched only against those under a prefix of its id.
        self._by_prefix: dict[str, list[int]] = defaultdict(list)
        for index, (_, each) in enumerate(self.exceptions):
            for pattern in each.tenants:
                self._by_prefix[_WILDCARD.split(pattern)[0]].append(index)

    def of(
        self,
        tenant: str,
        traits: Traits,
        tenant_labels: Mapping[str, str] | None,
        namespace_labels: Mapping[str, str] | None,
    ) -> Policy | None:
        """What `choose` gives, plus every exception that names the tenant."""
        if (chosen := choose(self.settings, traits, tenant_labels, namespace_labels)) is None:
            return None
        if exceptions := self._exceptions_of(tenant):
            chosen = _with_exceptions(chosen, exceptions)
        return self._shared.setdefault(chosen, chosen)

    def _exceptions_of(self, tenant: str) -> dict[str, ExceptionSettings]:
        prefixes = (tenant[:end] for end in range(len(tenant) + 1))
        indexes = {index for prefix in prefixes for index in self._by_prefix.get(prefix, ())}
        candidates = (self.exceptions[index] for index in sorted(indexes))
        return {name: each for name, each in candidates if matches(tenant, each.tenants)}


def _with_exceptions(policy: Policy, exceptions: Mapping[str, ExceptionSettings]) -> Policy:
    keeps = [policy.keep, *(each.keep for each in exceptions.values())]
    keep = Keep(
        names=tuple(dict.fromkeys(name for each in keeps for name in each.names)),
        provisioners=tuple(dict.fromkeys(name for each in keeps for name in each.provisioners)),
    )
    offered = frozenset(name for each in exceptions.values() for name in each.offer)
    return replace(policy, keep=keep, also_offered=offered, exceptions=tuple(exceptions))
