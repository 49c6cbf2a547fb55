"""Which policy a tenant has."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from syncer.rules.objects import selects
from syncer.settings import Mode, PolicySettings, Settings

_NO_MATCH = PolicySettings()


@dataclass(frozen=True)
class Traits:
    """What a tenant's platform says of it."""

    own_nodes: bool = False  # and so its own storage drivers
    copy_labels: tuple[tuple[str, str], ...] = ()  # these keep the platform's own sync off our copies


@dataclass(frozen=True)
class Policy:
    index: int | None
    traits: Traits
    mode: Mode
    contact: str
    rules: PolicySettings = field(compare=False)  # `index` stands for it

    @property
    def name(self) -> str:
        return "" if self.index is None else self.rules.name or f"policies[{self.index}]"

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
    usual: Mode = "allow" if traits.own_nodes else settings.mode
    for index, rules in enumerate(settings.policies):
        tests = ((rules.tenant_selector, tenant_labels), (rules.namespace_selector, namespace_labels))
        results = [
            None if found is None else selects(selector, found) for selector, found in tests if selector
        ]
        if False in results:
            continue
        return (
            None if None in results else Policy(index, traits, rules.mode or usual, settings.contact, rules)
        )
    return Policy(None, traits, usual, settings.contact, _NO_MATCH)
