"""The tour: the real daemon, real kubectl, and a check of each thing that it shows."""

import contextlib
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click
import yaml

from syncer.rules.status import crd
from syncer.sandbox import stand_ins
from syncer.sandbox.binaries import SandboxError
from syncer.sandbox.planes import ControlPlane, ControlPlanes
from syncer.sandbox.process import Process, free_port

_SETTINGS = {
    "sources": ["secret", "vcluster"],
    "contact": "storage@example.com",
    "gracePeriod": "5s",
    "withdrawDelay": "5s",
}
_STANDARD = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    "provisioner": "csi.example.com",
}
_LOCAL = {
    **_STANDARD,
    "metadata": {"name": "local-storage"},
    "provisioner": "kubernetes.io/no-provisioner",
    "volumeBindingMode": "WaitForFirstConsumer",
}
_CLAIM: dict[str, Any] = {
    "apiVersion": "v1",
    "kind": "PersistentVolumeClaim",
    "metadata": {"name": "data"},
    "spec": {
        "storageClassName": "standart",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    },
}
_SLOW = {**_STANDARD, "metadata": {"name": "slow", "labels": {"tenancy.x-k8s.io/super.public": "true"}}}
_SLOW_CLAIM = {
    **_CLAIM,
    "metadata": {"name": "archive"},
    "spec": {**_CLAIM["spec"], "storageClassName": "slow"},
}
_LARGE_CLAIM = {
    **_CLAIM,
    "metadata": {"name": "reports"},
    "spec": {**_CLAIM["spec"], "storageClassName": "standard", "resources": {"requests": {"storage": "5Gi"}}},
}
_COLUMNS = ("-o", "custom-columns=REASON:.reason,MESSAGE:.message")

# No controller would take this plugin's finalizer off, so a claim could never be deleted.
_FLAGS = ("--disable-admission-plugins=StorageObjectInUseProtection",)
_PATIENCE = 60
_SYNCER = (sys.executable, "-m", "syncer")


class Tour:
    def __init__(
        self,
        planes: ControlPlanes,
        tenants: int,
        folder: Path,
        cleanup: contextlib.ExitStack,
        program: Sequence[str] = _SYNCER,
    ) -> None:
        """`program` runs the daemon."""
        self._program = program
        click.echo(f"Starting a super cluster and {tenants} tenant{'s' * (tenants > 1)} in {folder}")
        names = (f"tenant-{n + 1}" for n in range(tenants))
        self._super, *self._tenants = planes.start("super", *names, flags=_FLAGS)
        self._folder, self._state, self._cleanup = folder, planes.folder, cleanup
        self._metrics = f"127.0.0.1:{free_port()}"
        for plane in planes.planes:
            shutil.copy(plane.kubeconfig, folder)

    def play(self) -> None:
        in_super, tenant = self._super, self._tenants[0]
        _heading("Before class-syncer arrives, a tenant makes a class of its own.")
        self._show(tenant, "apply", "-f", self._file("local-storage", _LOCAL), expect="created")

        _heading("The daemon starts, and an administrator publishes a class with one label.")
        self._start_daemon()
        self._show(in_super, "apply", "-f", self._file("standard", _STANDARD), expect="created")
        self._show(
            in_super, "label", "sc", "standard", "tenancy.x-k8s.io/super.public=true", expect="labeled"
        )
        self._show(self._tenants[-1], "get", "sc", "standard", expect="standard (default)", wait=True)

        _heading("The tenant's own class cannot work. It gets a notice, and then it is removed.")
        self._show(tenant, *_events("local-storage"), expect="was removed", wait=True)

        _heading("Nothing is lost, and the reason outlives the Events.")
        saved = ("-n", "kube-system", "get", "cm", "-l", "class-syncer/removed=true")
        self._show(tenant, *saved, "-o", r"jsonpath={.items[0].data.manifest\.yaml}", expect="no-provisioner")
        summary = ("-n", "kube-system", "get", "cm", "class-syncer", "-o", "jsonpath={.data.summary}")
        self._show(tenant, *summary, expect="Default: standard", wait=True)

        _heading("From now on, such a class is refused at once.")
        self._show(tenant, "apply", "-f", self._file("local-storage", _LOCAL), expect="is not offered here")

        _heading("A claim with a typo stays Pending, and says why.")
        self._show(tenant, "apply", "-f", self._file("claim", _CLAIM), expect='Did you mean "standard"?')
        self._show(tenant, *_events("data"), expect="ClassNotOffered", wait=True)

        self._cure_a_claim(tenant)

        _heading("An old class is retired. It is no longer offered, and stays for the claim that uses it.")
        self._show(in_super, "apply", "-f", self._file("slow", _SLOW), expect="created")
        self._show(tenant, "get", "sc", "slow", expect="csi.example.com", wait=True)
        self._show(tenant, "apply", "-f", self._file("archive", _SLOW_CLAIM), expect="created")
        retire = (f"class-syncer/retire-on={datetime.now(UTC).date()}", "class-syncer/successor=standard")
        self._show(in_super, "annotate", "sc", "slow", *retire, expect="annotated")
        self._show(tenant, *_events("archive"), expect="is retiring", wait=True)

        _heading("The operator sees all of it from super, with no tenant's kubeconfig.")
        self._show_syncer("usage", expect="probably a typo of standard")
        self._show_syncer("status", f"{tenant.name}/{tenant.name}", expect="Rejected")
        self._show_syncer("status", expect=f"Tenants: {len(self._tenants)} ready.")
        _heading("The tour is over, and every outcome was as described.")

    def _cure_a_claim(self, tenant: ControlPlane) -> None:
        in_super, home = self._super, ("-n", tenant.name)
        _heading("A claim is stuck on a quota in super, and the operator sees it.")
        click.echo("# Simulated, since no controller runs here: the quota's status, and vcluster's part.")
        self._show(in_super, *home, "apply", "-f", self._file("quota", _quota("2Gi")), expect="created")
        stand_ins.put_quota_in_force(in_super, tenant.name, "storage")
        self._show(tenant, "apply", "-f", self._file("reports", _LARGE_CLAIM), expect="created")
        self._show_syncer("claims", expect="QuotaExceeded")

        _heading("The quota is raised, and the daemon makes the platform try again.")
        self._show(in_super, *home, "apply", "-f", self._file("raised", _quota("20Gi")), expect="configured")
        stand_ins.put_quota_in_force(in_super, tenant.name, "storage")
        self._show(tenant, *_events("reports"), expect="Retried", wait=True)
        click.echo("# Simulated: the tour copies the claim into super, as vcluster would now, and binds it.")
        stand_ins.provision(in_super, tenant, "reports")
        self._show(tenant, "get", "pvc", "reports", expect="Bound")

    def suggest(self) -> None:
        click.echo("Try these in another terminal:\n")
        for alias, plane in (("super", self._super), ("tenant", self._tenants[0])):
            command = [str(plane.programs / "kubectl"), self._kubeconfig_flag(plane)]
            click.echo(f"  alias {alias}={shlex.quote(shlex.join(command))}")
        click.echo(
            f"  syncer status {shlex.quote(self._kubeconfig_flag(self._super))}\n"
            "  super -n class-syncer get tenantstatuses\n"
            "  tenant delete sc standard     # it comes back\n"
            "  tenant delete pvc archive     # the retiring class goes with its last claim\n"
            "  super annotate sc standard class-syncer/aliases=gp2,gp3\n"
            "  super label sc standard tenancy.x-k8s.io/super.public-\n"
            "  tenant get events\n"
            f"  curl http://{self._metrics}/metrics\n"
            f"  tail -f {shlex.quote(str(self._daemon.log))}\n\nCtrl-C stops everything."
        )

    def _kubeconfig_flag(self, plane: ControlPlane) -> str:
        return f"--kubeconfig={self._folder / plane.kubeconfig.name}"

    def stay(self) -> None:
        _wait_for(self._daemon, "The daemon")

    def skip(self) -> None:
        """Stays up with no daemon, and with what the manual's examples need."""
        for name in ("fast", "gp3"):
            stand_ins.run(self._super, "create", "-f", "-", body={**_STANDARD, "metadata": {"name": name}})
        stand_ins.run(self._super, "create", "-f", "-", body=_STANDARD)
        claim = {**_CLAIM, "spec": {**_CLAIM["spec"], "storageClassName": "fast"}}
        (self._folder / "tenant.yaml").write_text(yaml.safe_dump_all([_LOCAL, claim], sort_keys=False))
        env = self._folder / "env"
        env.write_text(
            f'export PATH={shlex.quote(str(self._super.programs))}:"$PATH"\n'
            f"export KUBECONFIG={shlex.quote(str(self._folder / self._super.kubeconfig.name))}\n"
        )
        click.echo(
            "No daemon runs. To point kubectl, helm and syncer at super, run this in another terminal:\n\n"
            f"  . {shlex.quote(str(env))}\n\nCtrl-C stops everything."
        )
        _wait_for(self._super.process, "Super's apiserver")

    def _start_daemon(self) -> None:
        definition = self._state / self._file("tenantstatus-crd", crd.definition())
        stand_ins.run(self._super, "create", "-f", str(definition))
        stand_ins.run(self._super, "create", "namespace", "class-syncer")
        for tenant in self._tenants:
            stand_ins.register(self._super, tenant)
        webhook = f"127.0.0.1:{free_port()}"
        flags = {
            "kubeconfig": self._super.kubeconfig,
            "namespace": "class-syncer",
            "config": self._state / self._file("settings", _SETTINGS),
            "metrics-bind-address": self._metrics,
            "webhook-bind-address": webhook,
            "webhook-url": f"https://{webhook}",
        }
        words = [f"--{flag}={value}" for flag, value in flags.items()]
        self._daemon = Process([*self._program, "run", *words], self._state / "syncer.log")
        self._cleanup.callback(self._daemon.stop, signal.SIGTERM)

    def _file(self, stem: str, content: dict[str, Any]) -> str:
        (self._state / f"{stem}.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
        return f"{stem}.yaml"

    def _show(self, plane: ControlPlane, *words: str, expect: str, wait: bool = False) -> None:
        click.secho(f"{plane.name}$ kubectl {shlex.join(words)}", fg="cyan")
        with contextlib.chdir(self._state):
            self._expect(lambda: plane.kubectl(*words), expect, wait)

    def _show_syncer(self, *words: str, expect: str) -> None:
        click.secho(f"{self._super.name}$ syncer {shlex.join(words)}", fg="cyan")
        target = [f"--kubeconfig={self._super.kubeconfig}", "--namespace=class-syncer"]
        command = [*_SYNCER, *words, *target]
        self._expect(
            lambda: subprocess.run(command, capture_output=True, text=True, check=False), expect, True
        )

    def _expect(self, run: Callable[[], subprocess.CompletedProcess[str]], expect: str, wait: bool) -> None:
        deadline = time.monotonic() + (_PATIENCE if wait else 0)
        while True:
            result = run()
            output = (result.stderr + result.stdout).rstrip()
            if expect in output:
                click.echo(output)
                return
            if time.monotonic() > deadline:
                log = self._state / "syncer.log"
                ending = log.read_text()[-2000:] if log.exists() else ""
                raise SandboxError(f"The tour expected {expect!r}, and got:\n{output}\n{ending}")
            time.sleep(0.5)


def _wait_for(process: Process, name: str) -> None:
    code = process.popen.wait()
    raise SandboxError(f"{name} ended with status {code}:\n{process.log.read_text()[-2000:]}")


def _quota(size: str) -> dict[str, Any]:
    spec = {"hard": {"standard.storageclass.storage.k8s.io/requests.storage": size}}
    return {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "storage"}, "spec": spec}


def _heading(text: str) -> None:
    click.secho(f"\n# {text}", bold=True)


def _events(name: str) -> tuple[str, ...]:
    about = f"--field-selector=involvedObject.name={name}"
    return ("get", "events", about, "--sort-by=.firstTimestamp", *_COLUMNS)
