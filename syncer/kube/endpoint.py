"""Where an apiserver is, and how to prove who we are to it."""

import ssl
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from syncer import pki


@dataclass(frozen=True)
class Endpoint:
    server: str
    tls: ssl.SSLContext
    # Tells two endpoints that trust different authorities apart.
    authority: str = field(default="", repr=False)
    authorization: Callable[[], Awaitable[str | None]] | None = None
    server_name: str | None = None
    proxy: str | None = None

    def same_server(self, other: "Endpoint") -> bool:
        return (self.server, self.server_name, self.authority) == (
            other.server,
            other.server_name,
            other.authority,
        )


def tls_context(authority: str, identity: pki.KeyPair | None) -> ssl.SSLContext:
    # Not create_default_context: since Python 3.13 its strict mode rejects older clusters' certificates.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if authority:
        context.load_verify_locations(cadata=authority)
    else:
        context.load_default_certs()
    if identity:
        pki.load_into(context, identity)
    return context
