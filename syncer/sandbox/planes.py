"""One etcd and any number of kube-apiservers, with TLS and RBAC."""

import base64
import http.client
import ssl
import subprocess
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Self

import yaml

from syncer import pki
from syncer.sandbox import binaries
from syncer.sandbox.process import Process, free_port

_LIFETIME = timedelta(days=365)
_STARTS_AT_ONCE = 4  # more than this on two cores, and their start-up hooks time out
_HOSTS = ("127.0.0.1", "localhost")


def _write_pair(pair: pki.KeyPair, stem: Path) -> tuple[Path, Path]:
    cert, key = stem.with_suffix(".crt"), stem.with_suffix(".key")
    cert.write_bytes(pair.cert)
    key.touch(mode=0o600)
    key.write_bytes(pair.key)
    return cert, key


class ControlPlane:
    """One apiserver, with a CA of its own and an administrator's kubeconfig."""

    def __init__(self, name: str, folder: Path, programs: Path, flags: Sequence[str]) -> None:
        self.name, self.folder, self.programs = name, folder, programs
        self.port = free_port()
        self.server = f"https://127.0.0.1:{self.port}"
        folder.mkdir(mode=0o700)
        self.ca = pki.issue(f"{name}-ca", datetime.now(UTC), _LIFETIME)
        self.admin = self.issue("admin", groups=["system:masters"])
        self.kubeconfig = folder.parent / f"{name}.kubeconfig"
        self.kubeconfig.touch(mode=0o600)
        self.kubeconfig.write_text(yaml.safe_dump(self.config_for(self.admin)))
        ca, _ = _write_pair(self.ca, folder / "ca")
        cert, key = _write_pair(self.issue(name, hosts=_HOSTS), folder / "serving")
        self._command = [
            programs / "kube-apiserver",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.0.0.0/24",
            f"--client-ca-file={ca}",
            f"--tls-cert-file={cert}",
            f"--tls-private-key-file={key}",
            f"--service-account-key-file={cert}",
            f"--service-account-signing-key-file={key}",
            f"--service-account-issuer={self.server}",
            f"--etcd-prefix=/{name}",
            *flags,
        ]
        self.launch()

    def launch(self) -> None:
        self.process = Process(self._command, self.folder / "kube-apiserver.log")

    def issue(self, name: str, *, groups: Sequence[str] = (), hosts: Sequence[str] = ()) -> pki.KeyPair:
        return pki.issue(name, datetime.now(UTC), _LIFETIME, signer=self.ca, groups=groups, hosts=hosts)

    def config_for(self, user: pki.KeyPair | str, server: str | None = None) -> dict[str, Any]:
        """A kubeconfig for a client certificate or a token."""
        cluster = {"server": server or self.server, "certificate-authority-data": _base64(self.ca.cert)}
        credentials = (
            {"token": user}
            if isinstance(user, str)
            else {"client-certificate-data": _base64(user.cert), "client-key-data": _base64(user.key)}
        )
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": self.name,
            "contexts": [{"name": self.name, "context": {"cluster": self.name, "user": self.name}}],
            "clusters": [{"name": self.name, "cluster": cluster}],
            "users": [{"name": self.name, "user": credentials}],
        }

    def connect(self, timeout: float = 60) -> http.client.HTTPSConnection:
        """A connection as the administrator."""
        context = ssl.create_default_context(cadata=self.ca.cert.decode())
        pki.load_into(context, self.admin)
        return http.client.HTTPSConnection("127.0.0.1", self.port, context=context, timeout=timeout)

    def is_ready(self) -> bool:
        for path in ("/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"):
            connection = self.connect(timeout=5)
            try:
                connection.request("GET", path)
                if connection.getresponse().status != 200:
                    return False
            except OSError:
                return False
            finally:
                connection.close()
        return True

    def kubectl(self, *words: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        where = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'cache'}"]
        command = [str(self.programs / "kubectl"), *where, *words]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


class ControlPlanes:
    """A context manager: leaving it ends every process that it started."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.planes: list[ControlPlane] = []
        self.etcd_url = f"https://127.0.0.1:{free_port()}"
        peer_url = f"https://127.0.0.1:{free_port()}"
        # etcd holds admin credentials, so it requires client certificates even on loopback.
        authority = pki.issue("etcd-ca", datetime.now(UTC), _LIFETIME)
        member = pki.issue("etcd", datetime.now(UTC), _LIFETIME, signer=authority, hosts=_HOSTS)
        ca, _ = _write_pair(authority, folder / "etcd-ca")
        cert, key = _write_pair(member, folder / "etcd")
        tls = [f"cert-file={cert}", f"key-file={key}", f"trusted-ca-file={ca}", "client-cert-auth"]
        self._etcd_flags = [
            f"--etcd-servers={self.etcd_url}",
            f"--etcd-cafile={ca}",
            f"--etcd-certfile={cert}",
            f"--etcd-keyfile={key}",
        ]
        self.etcd_data = folder / "etcd-data"
        self._etcd_command = [
            binaries.kubernetes() / "etcd",
            f"--data-dir={self.etcd_data}",
            "--unsafe-no-fsync",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls={peer_url}",
            *(f"--{prefix}{flag}" for prefix in ("", "peer-") for flag in tls),
        ]

    def __enter__(self) -> Self:
        self.launch_etcd()
        return self

    def __exit__(self, *_: object) -> None:
        for plane in self.planes:
            plane.process.stop()
        self.etcd.stop()

    def launch_etcd(self) -> None:
        self.etcd = Process(self._etcd_command, self.folder / "etcd.log")

    def start(
        self, *names: str, version: str = binaries.KUBERNETES, flags: Sequence[str] = ()
    ) -> list[ControlPlane]:
        """Start an apiserver for each name, and wait for them. `{name}` in a flag stands for that name."""
        programs = binaries.kubernetes(version)
        first = len(self.planes)
        for offset in range(0, len(names), _STARTS_AT_ONCE):
            for name in names[offset : offset + _STARTS_AT_ONCE]:
                own_flags = [*self._etcd_flags, *(flag.replace("{name}", name) for flag in flags)]
                self.planes.append(ControlPlane(name, self.folder / name, programs, own_flags))
            for plane in self.planes[first + offset :]:
                plane.process.wait_until(plane.is_ready)
        return self.planes[first:]
