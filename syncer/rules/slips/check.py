"""The one check. `validate` and `plan` run it once; the daemon runs each part when its inputs change."""

from collections.abc import Iterable, Mapping, Set
from functools import cached_property

from syncer.rules.slips import in_settings
from syncer.rules.slips import in_super as objects
from syncer.rules.slips.census import Census
from syncer.rules.slips.in_super import InSuper
from syncer.rules.slips.model import IN_SETTINGS, Slip


class Check:
    """Of one view of super and one version of the settings. What no tenant affects is worked out once."""

    def __init__(self, in_super: InSuper) -> None:
        self.in_super = in_super

    @cached_property
    def _of_file(self) -> list[Slip]:
        return list(in_settings.of_file(self.in_super.settings, self.in_super.now))

    @cached_property
    def _of_objects(self) -> list[Slip]:
        return list(objects.of_objects(self.in_super))

    def is_outdated(self, now: float) -> bool:
        """Whether an exception has expired since, or is in force again."""
        then = self.in_super.now
        return any(
            each.has_expired(now) != each.has_expired(then) for each in self.in_super.settings.exceptions
        )

    def slips(self, census: Census, platforms: Mapping[str, str]) -> list[Slip]:
        """`platforms` has an object in super for each platform that is there while its source is off."""
        idle = {(slip.kind, slip.name) for slip in self._of_file}
        return [
            *in_settings.of_sources(census.settings, bool(census.tenants), platforms),
            *self._of_file,
            *in_settings.of_rules(self.in_super, census, idle),
            *objects.of_pass_through(self.in_super, census.policies),
            *self._of_objects,
        ]

    def of_quotas(self, limited: Mapping[str, Set[str]]) -> list[Slip]:
        return list(objects.of_quotas(self.in_super, limited))


def in_order(slips: Iterable[Slip]) -> list[Slip]:
    """Each once, and those of the settings first, since they concern the most tenants."""
    return sorted(set(slips), key=lambda slip: (slip.kind not in IN_SETTINGS, slip))
