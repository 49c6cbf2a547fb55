"""Stuck claims, as the operator sees them: in a tenant's status, and summed over the fleet."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

Actor = Literal["tenant", "operator"]


class Cause(NamedTuple):
    class_name: str
    provisioner: str
    reason: str
    actor: str


class Stuck(NamedTuple):
    """The diagnosis of one claim."""

    class_name: str  # the one that it has in super, else the one that it names; empty for none
    provisioner: str  # empty if it is not known
    reason: str  # of its Event
    actor: Actor  # who can cure it
    since: float | None  # None if no object records when it began
    message: str

    @property
    def cause(self) -> Cause:
        return Cause(self.class_name, self.provisioner, self.reason, self.actor)


class Tally(NamedTuple):
    """The claims that have one class."""

    claims: int = 0
    bytes: int = 0
    bound_claims: int = 0
    bound_bytes: int = 0


class Claims(NamedTuple):
    """What the leader knows of one tenant's claims."""

    by_class: Mapping[str, Tally]  # under the class that each has in super, else the one that it names
    stuck: Mapping[str, Stuck]  # by namespace/name
    first_seen: Mapping[str, float]  # of the stuck claims that have no `since`
    is_diagnosed: bool  # false while a claim that an earlier leader found stuck may lack its diagnosis
