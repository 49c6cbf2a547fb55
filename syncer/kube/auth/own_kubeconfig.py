"""Choosing a cluster and a user from the operator's kubeconfig files, as kubectl does.

kubernetes_asyncio merges files too, but takes the last current-context where kubectl takes the first.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path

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
