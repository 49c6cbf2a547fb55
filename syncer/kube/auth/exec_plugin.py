"""Running the credential plugin of the operator's own kubeconfig. A tenant's is never run.

kubernetes_asyncio can run one too, but gives it no cluster, hides its prompts and leaves its key on disk.
"""

import asyncio
import base64
import contextlib
import json
import os
from datetime import datetime
from typing import Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError
from pydantic.alias_generators import to_camel

from syncer.kube.auth import fields
from syncer.kube.auth.fields import Section
from syncer.kube.errors import Unusable

_EXTENSION = "client.authentication.k8s.io/exec"
_CLUSTER_INFO = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")


class _Model(BaseModel, alias_generator=to_camel):
    pass


class _Variable(_Model):
    name: str
    value: str = ""


class _Plugin(_Model):
    api_version: str
    command: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    install_hint: str | None = None
    provide_cluster_info: bool | None = None
    interactive_mode: Literal["Never", "IfAvailable", "Always", ""] | None = None


class ExecCredentialStatus(_Model):
    token: str | None = Field(None, repr=False)
    client_certificate_data: str | None = None
    client_key_data: str | None = Field(None, repr=False)
    expiration_timestamp: datetime | None = None


class _ExecCredential(_Model):
    api_version: str
    status: ExecCredentialStatus


M = TypeVar("M", bound=_Model)


async def run(section: object, cluster: Section, authority: bytes) -> ExecCredentialStatus:
    """`section` is the user's `exec`. The plugin's stderr is ours, so that a login prompt is seen."""
    plugin = _validated(_Plugin, section, "the kubeconfig's exec is malformed")
    name = f"the exec plugin {plugin.command}"
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise Unusable(f"{name} has interactiveMode Always, and standard input is not a terminal")
    spec: Section = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster, authority)
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args or (),
            env={
                **os.environ,
                **{variable.name: variable.value for variable in plugin.env or ()},
                "KUBERNETES_EXEC_INFO": json.dumps(request),
            },
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        raise Unusable(
            f"{name} cannot be run: {error.strerror}. {plugin.install_hint or ''}".strip()
        ) from None
    except ValueError as error:  # a zero byte, or = in a variable's name
        raise Unusable(f"{name} cannot be run: {error}") from None
    try:
        output, _ = await process.communicate()
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()
        raise
    if process.returncode:
        raise Unusable(f"{name} failed with exit code {process.returncode}")
    answer = _validated(_ExecCredential, output, f"{name} printed no ExecCredential")
    if answer.api_version != plugin.api_version:
        raise Unusable(
            f"{name} answered in {answer.api_version}, and the kubeconfig says {plugin.api_version}"
        )
    if not answer.status.token and not answer.status.client_certificate_data:
        raise Unusable(f"{name} gave neither a token nor a client certificate")
    return answer.status


def _cluster_info(cluster: Section, authority: bytes) -> Section:
    info = {key: cluster[key] for key in _CLUSTER_INFO if cluster.get(key)}
    if authority:
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    return {**info, "config": fields.named(cluster, "extension").get(_EXTENSION)}


def _validated(model: type[M], value: object, problem: str) -> M:
    try:
        return model.model_validate_json(value) if isinstance(value, bytes) else model.model_validate(value)
    except ValidationError as error:  # its own text would quote the value
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise Unusable(": ".join(filter(None, (problem, place, first["msg"])))) from None
