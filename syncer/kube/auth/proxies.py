"""Which proxy leads to super, by kubectl's rules. Python's own differ, and know no CIDR ranges."""

import ipaddress
from collections.abc import Mapping

from yarl import URL

from syncer.kube.errors import Unusable


def choose(server: URL, proxy_url: str, environment: Mapping[str, str]) -> str | None:
    """The kubeconfig's proxy-url, else the environment's proxy unless the server is exempt."""
    if proxy_url:
        return _checked(proxy_url, "the kubeconfig's proxy-url")
    variable = f"{server.scheme.upper()}_PROXY"
    proxy, no_proxy = (
        environment.get(name) or environment.get(name.lower(), "") for name in (variable, "NO_PROXY")
    )
    exempt = ["127.0.0.0/8", "::1", *(entry.strip() for entry in no_proxy.lower().split(","))]
    if not proxy or server.host == "localhost" or any(_matches(entry, server) for entry in exempt if entry):
        return None
    return _checked(proxy if "://" in proxy else f"http://{proxy}", variable)


def _checked(proxy: str, source: str) -> str:
    """No error quotes the URL, which may hold a password."""
    try:
        url = URL(proxy)
        host = url.host
    except ValueError:
        raise Unusable(f"{source} is not a URL") from None
    if url.scheme.startswith("socks"):
        raise Unusable(f"{source} names a SOCKS proxy, which is not supported; use an http or https proxy")
    if url.scheme not in ("http", "https") or not host:
        raise Unusable(f"{source} must be http://host[:port] or https://host[:port]")
    return proxy


def _matches(entry: str, server: URL) -> bool:
    """An entry is *, a CIDR range, or an address or domain with an optional port."""
    if entry == "*":
        return True
    name, colon, port = entry.rpartition(":")
    if not colon or (":" in name and not name.endswith("]")):
        name, port = entry, ""
    if port and port != str(server.port):
        return False
    host = server.raw_host or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        # example.com covers itself and its subdomains; .example.com and *.example.com only the subdomains.
        domain = name[1:] if name.startswith("*.") else name
        return host.endswith(domain) if domain.startswith(".") else f".{host}".endswith(f".{domain}")
    try:
        return address in ipaddress.ip_network(name.strip("[]"), strict=False)
    except ValueError:  # a domain, which no address matches
        return False
