"""The distance between the daemon and the simulated tenants. It is only slept: no packet is delayed."""

import asyncio
import weakref

_HANDSHAKE_TRIPS = 2  # TCP, and TLS 1.3


class Network:
    def __init__(self):
        self.round_trip = 0.0
        self._connections = weakref.WeakSet()

    async def travel(self, trips=0.5):
        if self.round_trip:
            await asyncio.sleep(trips * self.round_trip)

    async def connect(self, connection):
        """The first use of a connection waits for its handshakes."""
        if connection not in self._connections:
            self._connections.add(connection)
            await self.travel(_HANDSHAKE_TRIPS)


network = Network()  # one for the simulator's whole process
