"""Which process serves which tenant."""

from typing import NamedTuple

from syncer.rules.objects import digest

MAX_SHARDS = 1000
LEASE = "class-syncer"


class Shard(NamedTuple):
    number: int = 0
    of: int = 1

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"

    @property
    def lease(self) -> str:
        return f"{LEASE}-{self.number}" if self.number else LEASE

    def serves(self, tenant: str) -> bool:
        """Rendezvous hashing: a new shard takes its share and no other tenant moves.

        Two releases run side by side during an upgrade: the score must never change.
        """
        return self.of == 1 or max(range(self.of), key=lambda shard: digest([tenant, shard])) == self.number
