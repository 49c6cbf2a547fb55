"""What a rule knows of one claim, and what it can answer."""

from collections.abc import Callable, Container, Sequence
from enum import Enum
from typing import NamedTuple

from syncer.rules.available import AvailableClasses
from syncer.rules.claims.claim import Claim
from syncer.rules.claims.counterparts import Counterpart, Phase, Report
from syncer.rules.claims.quotas import ANY_SIZE, Limit, Request, SizeRange
from syncer.rules.objects import Json
from syncer.rules.offer import waits_for_consumer
from syncer.rules.policy import Traits
from syncer.rules.status.stuck import Actor

_BLANK = Counterpart(Phase.MISSING)


class Diagnosis(NamedTuple):
    """What the claim's Event, the tenant's status, the metric and `syncer claims` all show."""

    reason: str
    actor: Actor | None  # who can cure it; None if the claim is not stuck
    message: str
    patience: float = 0.0  # it is shown once the claim has waited this many seconds
    type: str = "Warning"
    silent_provisioner: str = ""  # it has left the claim waiting, and reported nothing


class Quiet(Enum):
    """A rule's answer that ends the search with no cause."""

    EXPECTED = "nothing is wrong"
    UNKNOWN = "the daemon cannot see why"


class Facts(NamedTuple):
    key: str  # namespace/name
    claim: Claim
    available: AvailableClasses
    limits: Sequence[Limit] = ()
    sizes: SizeRange = ANY_SIZE
    in_super: Counterpart | None = None  # None if super's claims cannot be seen, as at admission
    class_in_super: Json | None = None  # the counterpart's StorageClass, which may be private
    silent_provisioners: Container[str] = ()  # of the diagnoses of this tenant's claims

    @property
    def phase(self) -> Phase | None:
        return self.in_super.phase if self.in_super else None

    @property
    def counterpart(self) -> Counterpart:
        """Blank if it is missing or cannot be seen."""
        return self.in_super or _BLANK

    @property
    def traits(self) -> Traits:
        return self.available.offer.policy.traits

    @property
    def stall_after(self) -> float:
        return self.available.offer.policy.stall_after

    @property
    def is_bound_in_super(self) -> bool:
        return self.phase in (Phase.BOUND, Phase.RESIZING)

    @property
    def needs_volume(self) -> bool:
        """A claim that is Bound here can still wait in super: k3k binds every claim at once."""
        return self.claim.pending or self.phase is Phase.PENDING or self.counterpart.name_is_taken

    @property
    def needs_provisioning(self) -> bool:
        claim = self.claim
        return claim.waits_for_provisioning or (self.phase is Phase.PENDING and not claim.static)

    @property
    def gets_supers_default(self) -> bool:
        """It names no class, or names it only in an annotation that its platform drops."""
        is_dropped = self.claim.only_annotated and not self.traits.passes_on.class_annotation
        return self.claim.class_name is None or is_dropped

    @property
    def class_name(self) -> str | None:
        """The class that it will get, but never a private one of super's. None asks for the default."""
        claim, given = self.claim, self.counterpart.class_name
        if self.gets_supers_default and given in self.available.offer.objects:
            return given
        if claim.overruled is not None and not self.traits.passes_on.class_annotation:
            return claim.overruled
        return claim.class_name

    @property
    def name(self) -> str:
        return self.class_name or ""

    @property
    def is_offered(self) -> bool:
        return self.name in self.available.offer.objects

    @property
    def has_other_class(self) -> bool:
        """Super gave it another class. That may be a private one, which super's reports could name."""
        return self.traits.passes_on.class_name and self.counterpart.class_name not in (None, self.name)

    @property
    def provisioner(self) -> str:
        """That of the offered class, which does the work even if the tenant has its own of that name."""
        offered = self.available.offer.objects.get(self.name)
        return str(offered.spec["provisioner"]) if offered else self.available.provisioner(self.name)

    @property
    def waits_for_pod(self) -> bool:
        """Its class is WaitForFirstConsumer, and nothing shows that a pod has come."""
        if self.claim.has_pod or self.counterpart.has_pod or self.counterpart.report:
            return False
        if self.class_in_super:
            return waits_for_consumer(self.class_in_super)
        if offered := self.available.offer.objects.get(self.name):
            return waits_for_consumer(offered.spec)
        return self.name in self.available.present and self.available.present[self.name].waits_for_pod

    @property
    def failure(self) -> Report | None:
        report = self.counterpart.report
        return report if report and report.is_warning else None

    @property
    def last_reason(self) -> str:
        """The reason of the counterpart's latest Event or condition."""
        return self.counterpart.report.reason if self.counterpart.report else ""

    def request(self, count: int) -> Request:
        """What `count` new claims like this one ask of a quota."""
        name = None if self.gets_supers_default else self.name
        return Request(name, count, count * self.claim.size, self.claim.attributes_class)

    @property
    def request_not_in_super(self) -> Request | None:
        """The claim, or its resize, if that has yet to reach super."""
        claim, counterpart = self.claim, self.counterpart
        if self.phase is Phase.MISSING and claim.pending:
            return self.request(1)
        if self.is_bound_in_super and claim.size > counterpart.size and not claim.pending:
            growth = claim.size - counterpart.size
            return Request(counterpart.class_name, 0, growth, claim.attributes_class, counterpart.size)
        return None

    @property
    def since(self) -> float | None:
        """When the wait began, if an object records that."""
        claim, counterpart = self.claim, self.counterpart
        if not self.needs_volume:
            return None if claim.is_lost else claim.since or counterpart.since
        got_pod_in_super = counterpart.has_pod and waits_for_consumer(self.class_in_super or {})
        if got_pod_in_super and not claim.has_pod:
            return counterpart.since
        return claim.since if claim.pending else claim.created


Answer = Diagnosis | Quiet | None  # None leaves the claim to the next rule
Rule = Callable[[Facts], Answer]
