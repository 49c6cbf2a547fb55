"""What the parts of a tenant's worker share."""

import asyncio
import random
import time
from dataclasses import dataclass, field

from structlog.typing import FilteringBoundLogger

from syncer.kube.client import Client
from syncer.kube.informer import PROMPT, RELAXED, Cadence
from syncer.kube.pacing import to_the_beat
from syncer.kube.signals import Leadership, Signal
from syncer.kube.throttle import Throttle, Urgency
from syncer.rules.offer import Offer
from syncer.rules.policy import Policy
from syncer.settings import Settings
from syncer.source.catalog import Catalog
from syncer.source.counterparts import Counterparts
from syncer.source.platforms.base import Registration
from syncer.source.reporter import Reporter
from syncer.source.supercluster import Super
from syncer.tenant.doubles import Doubles
from syncer.tenant.health import Health

_CALM_AFTER = 0.15
_LONGEST_YIELD = 3.0
_LARGE_FLEET = 200


class Rush:
    """While a change is on its way from super to the tenants, Events and records let it pass."""

    def __init__(self) -> None:
        self._until = 0.0
        self._calm: asyncio.Event | None = None  # shared, so that a thousand waiters cost one timer

    def extend(self) -> None:
        self._until = time.monotonic() + _CALM_AFTER

    async def give_way(self) -> None:
        if time.monotonic() < self._until:
            if (calm := self._calm) is None:
                calm = self._calm = asyncio.Event()
                self._check(calm, time.monotonic() + _LONGEST_YIELD)
            await calm.wait()

    def _check(self, calm: asyncio.Event, deadline: float) -> None:
        if (wait := min(self._until, deadline) - time.monotonic()) > 0:
            asyncio.get_running_loop().call_later(wait + 0.001, self._check, calm, deadline)
        else:
            self._calm = None
            calm.set()


@dataclass
class WebhookAddress:
    url: str
    ca_bundle: bytes = b""  # empty until there is a certificate
    changed: Signal[[]] = field(default_factory=Signal)


@dataclass
class Shared:
    """One for the whole fleet."""

    settings: Settings
    super: Super
    reporter: Reporter
    counterparts: Counterparts
    leadership: Leadership
    webhook: WebhookAddress | None
    throttle: Throttle = field(default_factory=Throttle)
    doubles: Doubles = field(default_factory=Doubles)
    rush: Rush = field(default_factory=Rush)
    fleet_size: int = 0

    @property
    def fleet_is_large(self) -> bool:
        """Then handshakes are most of what a start costs, and renewing watches most of what rest does."""
        return self.fleet_size > _LARGE_FLEET

    @property
    def cadence_of_copies(self) -> Cadence:
        """The pause lets a tenant's other first reads use the list's connection, before a watch takes it."""
        return Cadence(on_the_beat=True, after_list=1.0) if self.fleet_is_large else PROMPT

    @property
    def cadence_of_claims(self) -> Cadence:
        return RELAXED._replace(on_the_beat=True) if self.fleet_is_large else PROMPT

    def until_next_patrol(self) -> float:
        """Seconds between checks of what no watch covers. The whole fleet makes about one a second."""
        seconds = min(max(5, self.fleet_size), 600) * random.uniform(0.8, 1)
        return to_the_beat(seconds) if self.fleet_is_large else seconds

    async def give_way(self) -> None:
        """Before writing Events or a record."""
        await self.rush.give_way()
        await self.throttle.let_pass(Urgency.PLANNING_REPORTS)


@dataclass
class Context:
    """One for each connected tenant."""

    shared: Shared
    client: Client
    log: FilteringBoundLogger
    health: Health
    registration: Registration
    policy: Policy
    policy_is_current: bool
    changed: Signal[[]] = field(default_factory=Signal)  # the policy or the credentials
    removed_classes: set[str] = field(default_factory=set)  # whose claims have yet to be told
    class_removed: Signal[[]] = field(default_factory=Signal)

    def note_removal(self, class_name: str) -> None:
        self.removed_classes.add(class_name)
        self.class_removed.fire()

    def offer(self, catalog: Catalog) -> Offer:
        return catalog.offer(self.policy)

    async def may_delete(self, catalog: Catalog, offer: Offer, name: str, since: float) -> bool:
        """Whether a delete that was decided from `offer` still holds, by live super and today's policy."""
        confirmed = await catalog.confirms(name, offer.published.get(name), since)
        return confirmed and self.policy_is_current and self.policy == offer.policy
