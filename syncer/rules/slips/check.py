"""Finds all the slips. `syncer plan` does so once, and the daemon whenever an input changes."""

from collections.abc import Iterable, Mapping

from syncer.rules.slips import in_settings, in_super
from syncer.rules.slips.census import Census
from syncer.rules.slips.model import IN_SETTINGS, Slip


class Check:
    """Of one view of super and one version of the settings. What no tenant affects is worked out once."""

    def __init__(self, view: in_super.SuperView) -> None:
        self.view = view
        self._of_file = list(in_settings.of_file(view.settings, view.now))
        self._of_objects = list(in_super.of_objects(view))

    def is_outdated(self, now: float) -> bool:
        """Whether an exception has expired since, or is in force again."""
        then, exceptions = self.view.now, self.view.settings.exceptions
        return any(each.has_expired(now) != each.has_expired(then) for each in exceptions)

    def slips(self, census: Census, platforms: Mapping[str, str]) -> list[Slip]:
        """`platforms` has an object in super for each platform that is there while its source is off."""
        idle = {(slip.kind, slip.name) for slip in self._of_file}
        return [
            *in_settings.of_sources(census.settings, bool(census.tenants), platforms),
            *self._of_file,
            *in_settings.of_rules(self.view, census, idle),
            *in_super.of_pass_through(self.view, census.policies),
            *self._of_objects,
        ]


def in_order(slips: Iterable[Slip]) -> list[Slip]:
    """Each once, and those of the settings first, since they concern the most tenants."""
    return sorted(set(slips), key=lambda slip: (slip.kind not in IN_SETTINGS, slip))
