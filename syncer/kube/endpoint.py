"""Where an apiserver is, and how to prove who we are to it."""

import ssl
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from operator import attrgetter

from syncer import pki


@dataclass(eq=False)
class Endpoint:
    """For each request, await `authorization` first and then read `tls`: a renewal may replace it."""

    server: str
    tls: ssl.SSLContext
    # The CA bundle in PEM, kept so that `same_server` can compare it.
    authority: str = field(default="", repr=False)
    authorization: Callable[[], Awaitable[str | None]] | None = None
    server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)  # may hold a password

    def same_server(self, other: "Endpoint") -> bool:
        identity = attrgetter("server", "server_name", "authority")
        return identity(self) == identity(other)


def tls_context(authority: str, identity: pki.KeyPair | None) -> ssl.SSLContext:
    # Not create_default_context: since Python 3.13 its strict mode rejects older clusters' certificates.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # As in Go, any certificate in the bundle is trusted, and not only a self-signed root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if authority:
        context.load_verify_locations(cadata=authority)
    else:
        context.load_default_certs()
    if identity:
        pki.load_into(context, identity)
    return context
