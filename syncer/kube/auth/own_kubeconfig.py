"""Choosing a cluster, a user and a proxy from the operator's kubeconfig files, as kubectl does.

kubernetes_asyncio merges files too, but takes the last current-context where kubectl takes the first.
Python's own rules for proxies differ from kubectl's too, and know no CIDR ranges.
"""

import ipaddress
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from yarl import URL

from syncer import yamltext
from syncer.kube.auth import fields
from syncer.kube.auth.fields import Section
from syncer.kube.errors import Unusable

_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True)
class Context:
    cluster: Section = field(repr=False)
    user: Section = field(repr=False)
    user_name: str
    user_file: Path | None

    def saved_user(self) -> Section:
        """The same user, read again from its file, even if current-context has changed since."""
        if not (self.user_file and self.user_file.is_file()):  # a pipe can be read only once
            return self.user
        return fields.chosen(fields.named(_read(self.user_file), "user"), "user", self.user_name)


def current(paths: str, context_name: str | None) -> Context:
    """The context's cluster and user, with absolute paths. The first file to set a name wins."""
    # Not Path.expanduser, which raises for a slip such as ~.kube/config.
    listed = [Path(os.path.expanduser(part)).absolute() for part in paths.split(os.pathsep) if part]  # noqa: PTH111
    if not (files := [file for file in listed if os.access(file, os.F_OK)]):
        raise Unusable(f"{paths} does not exist; name the super cluster's kubeconfig")
    merged: dict[str, dict[str, Section]] = {"context": {}, "cluster": {}, "user": {}}
    origins: dict[tuple[str, str], Path] = {}
    for file in files:
        config = _read(file)
        context_name = context_name or fields.text(config, "current-context", strip=False)
        for kind, sections in merged.items():
            for name, section in fields.named(config, kind).items():
                sections.setdefault(name, _resolved(section, file.parent))
                origins.setdefault((kind, name), file)
    if not context_name:
        raise Unusable(f"{paths} sets no current-context; set one, or give --context")
    context = fields.chosen(merged["context"], "context", context_name)
    cluster_name, user_name = (fields.text(context, kind, strip=False) for kind in ("cluster", "user"))
    user = fields.chosen(merged["user"], "user", user_name) if user_name else merged["user"].get("", {})
    cluster = fields.chosen(merged["cluster"], "cluster", cluster_name)
    return Context(cluster, user, user_name, origins.get(("user", user_name)))


def content(section: Section, key: str) -> bytes:
    """What `<key>-data` embeds, or else the file that `<key>` names."""
    if embedded := fields.decoded(section, f"{key}-data"):
        return embedded
    path = fields.text(section, key)
    try:
        return Path(path).read_bytes() if path else b""
    except OSError as error:
        raise Unusable(f"the kubeconfig's {key} cannot be read: {path}: {error.strerror}") from None


def _read(file: Path) -> Section:
    try:
        with file.open("rb") as stream:
            config = yamltext.load(stream.read(yamltext.MAX_BYTES + 1), as_kubectl=True)
    except OSError as error:
        raise Unusable(f"{file} cannot be read: {error.strerror}") from None
    except yamltext.BadYaml as error:
        raise Unusable(f"{file} cannot be read: {error}") from None
    if not isinstance(config, dict | None):
        raise Unusable(f"{file} is not a YAML mapping (is it still base64-encoded?)")
    return config or {}


def _resolved(section: Section, folder: Path) -> Section:
    """Paths are relative to the file that holds them. A plugin's bare name is left for PATH."""
    changes: Section = {key: str(folder / path) for key in _PATHS if (path := fields.text(section, key))}
    plugin = section.get("exec")
    if isinstance(plugin, dict) and os.sep in (command := fields.text(plugin, "command")):
        changes["exec"] = {**plugin, "command": str(folder / command)}
    return section | changes


def proxy_for(server: URL, proxy_url: str, environment: Mapping[str, str]) -> str | None:
    """The kubeconfig's proxy-url, else the environment's proxy unless the server is exempt."""
    if proxy_url:
        return _checked_proxy(proxy_url, "the kubeconfig's proxy-url")
    variable = f"{server.scheme.upper()}_PROXY"
    proxy, no_proxy = (
        environment.get(name) or environment.get(name.lower(), "") for name in (variable, "NO_PROXY")
    )
    exempt = ["127.0.0.0/8", "::1", *(entry.strip() for entry in no_proxy.lower().split(","))]
    if (
        not proxy
        or server.host == "localhost"
        or any(_is_exempted_by(entry, server) for entry in exempt if entry)
    ):
        return None
    return _checked_proxy(proxy if "://" in proxy else f"http://{proxy}", variable)


def _checked_proxy(proxy: str, source: str) -> str:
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


def _is_exempted_by(entry: str, server: URL) -> bool:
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
