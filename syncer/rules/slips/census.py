"""What the tenants make of the settings. Each is counted by itself, so a change to one spares the rest."""

from collections import Counter
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from syncer.rules.objects import selects
from syncer.rules.offer import Observed
from syncer.rules.policy import Policy
from syncer.rules.slips.likeness import nearly_matches
from syncer.rules.slips.model import EXCEPTION, POLICY
from syncer.rules.slips.selectors import LabelUse
from syncer.rules.slips.tally import Entry, Tally
from syncer.settings import Keep, Settings

Rule = tuple[str, str]  # POLICY or EXCEPTION, and its name


class KeepEntry(NamedTuple):
    field: str  # "names" or "provisioners"
    pattern: str


def entries_of(keep: Keep) -> list[KeepEntry]:
    names = [KeepEntry("names", each) for each in keep.names]
    return names + [KeepEntry("provisioners", each) for each in keep.provisioners]


class Census:
    """Of one version of the settings. Count all of the tenants or none: an empty census warns of nothing."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.tenants = settings, dict[str, Policy]()
        self.policies = Counter[Policy]()  # the distinct ones
        self.tenant_labels = LabelUse(each.tenant_selector for each in settings.policies)
        self.namespace_labels = LabelUse(each.namespace_selector for each in settings.policies)
        self.misplaced: dict[str, list[str]] = {}  # by tenant, the selectors' keys that it has as annotations
        self._named, self._exceptions = settings.named_policies(), dict(settings.named_exceptions())
        self._matches, self._classes = Tally(), Tally()

    def count(
        self, id_: str, policy: Policy, labels: Mapping[str, str], namespace_labels: Mapping[str, str]
    ) -> None:
        """Its classes are unknown until `count_classes`, and again once other rules apply to it."""
        before = self._drop_policy(id_)
        self.tenants[id_] = policy
        self.policies[policy] += 1
        self.tenant_labels.replace(id_, labels)
        self.namespace_labels.replace(id_, namespace_labels)
        found: list[Entry] = [(("applies", rule), "") for rule in self._rules(policy)]
        for name, each in self._named:
            if selects(each.tenant_selector, labels) and selects(each.namespace_selector, namespace_labels):
                found.append((("selects", name), ""))
        for name in policy.exceptions:
            patterns = self._exceptions[name].tenants
            found += [(("id", pattern), "") for pattern in patterns if fnmatchcase(id_, pattern)]
        self._matches.replace(id_, found)
        if before != policy and policy.keep:
            self._classes.replace(id_, [(("unread", rule), "") for rule in self._rules(policy)])
        elif not policy.keep:
            self._classes.replace(id_, ())

    def count_annotations(self, id_: str, annotations: Mapping[str, str], labels: Mapping[str, str]) -> None:
        self.misplaced.pop(id_, None)
        if keys := self.tenant_labels.among_annotations(annotations, labels):
            self.misplaced[id_] = keys

    def count_classes(self, id_: str, present: Mapping[str, Observed]) -> None:
        self._classes.replace(id_, self._keep_entries(self.tenants[id_], present))

    def forget(self, id_: str) -> None:
        self._drop_policy(id_)
        self.misplaced.pop(id_, None)
        self.tenant_labels.replace(id_, {})
        self.namespace_labels.replace(id_, {})
        self._matches.replace(id_, ())
        self._classes.replace(id_, ())

    def _drop_policy(self, id_: str) -> Policy | None:
        if policy := self.tenants.pop(id_, None):
            self.policies[policy] -= 1
            if not self.policies[policy]:
                del self.policies[policy]
        return policy

    def selects_any(self, policy: str) -> bool:
        """Even a tenant that an earlier policy takes."""
        return ("selects", policy) in self._matches

    def applies(self, rule: Rule) -> bool:
        return ("applies", rule) in self._matches

    def has_id_like(self, pattern: str) -> bool:
        return ("id", pattern) in self._matches

    def has_all_classes(self, rule: Rule) -> bool:
        return ("unread", rule) not in self._classes

    def keeps_any(self, rule: Rule, entry: KeepEntry) -> bool:
        return ("keeps", rule, entry) in self._classes

    def nearly_kept(self, rule: Rule, entry: KeepEntry) -> str | None:
        """The name or provisioner of a class that is not kept, and that the entry nearly matches."""
        return min(self._classes["misses", rule, entry], default=None)

    def _rules(self, policy: Policy) -> dict[Rule, Keep]:
        added = {(EXCEPTION, name): self._exceptions[name].keep for name in policy.exceptions}
        return {(POLICY, policy.name): policy.rules.keep, **added}

    def _keep_entries(self, policy: Policy, present: Mapping[str, Observed]) -> Iterator[Entry]:
        for rule, keep in self._rules(policy).items():
            for entry in entries_of(keep):
                for found in present.values():
                    word = found.name if entry.field == "names" else found.provisioner
                    if fnmatchcase(word, entry.pattern):
                        yield ("keeps", rule, entry), ""
                        break
                    is_loose = not found.managed and nearly_matches(entry.pattern, word)
                    if is_loose and not policy.keeps(found.name, found.provisioner):
                        yield ("misses", rule, entry), word
