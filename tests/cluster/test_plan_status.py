"""syncer plan beside an installation: which settings it uses, and what it calls ready."""

import json

import yaml

from syncer.cli import visits
from syncer.kube.auth import kubeconfig
from syncer.kube.client import Client
from syncer.sandbox.process import free_port
from tests.support.daemon import common_flags, run_command
from tests.support.objects import (
    CLASSES,
    CRDS,
    NAMESPACE,
    NAMESPACES,
    PUBLIC,
    WEBHOOKS,
    crd,
    local_storage,
    published,
)
from tests.support.waiting import eventually

MAPS = f"{NAMESPACES}/{NAMESPACE}/configmaps"


def install_settings(sup, text):
    sup.create(MAPS, {"metadata": {"name": "class-syncer-settings"}, "data": {"settings.yaml": text}})


def test_it_uses_the_given_settings_else_the_installed_ones_and_says_which(sup, tenant, tmp_path):
    def plan(*flags, config=None):
        return run_command(tmp_path, "plan", common_flags(tmp_path, config or sup.config(), {})[0], *flags)

    def used(*flags, **options):
        document = json.loads(plan("-o", "json", *flags, **options).stdout)
        return document["tenants"][0]["mode"], document["settings"], document["daemonRunning"]

    sup.register(tenant)
    mode, origin, _ = used()
    assert (mode, origin.startswith("the defaults (no --config")) == ("enforce", True)

    install_settings(sup, "mode: warn\nsources: [secret]\nexceptions: [{tenants: [a/b], offer: [gold]}]")
    assert used() == ("warn", f"ConfigMap {NAMESPACE}/class-syncer-settings", False)
    table = plan().stdout
    for shown in (
        "Settings: ConfigMap",
        "No daemon is running",
        "matches no tenant",
        "gold is not a published",
    ):
        assert shown in table
    assert used(f"--config={tmp_path}/settings.yaml")[:2] == ("enforce", f"{tmp_path}/settings.yaml")

    rules = [([""], ["secrets", "namespaces"], ["*"]), (["storage.k8s.io", "tenancy.x-k8s.io"], ["*"], ["*"])]
    mode, origin, is_running = used(config=sup.grant("reader", rules))
    assert (mode, "no permission to read ConfigMap" in origin, is_running) == ("enforce", True, None)

    sup.patch(MAPS, "class-syncer-settings", {"data": {"settings.yaml": "mode: strict"}})
    result = plan()
    assert (result.returncode, "class-syncer-settings: mode: unknown value" in result.stderr) == (2, True)


async def test_in_the_daemons_pod_it_uses_the_mounted_file(sup, tmp_path, monkeypatch):
    monkeypatch.setattr(visits, "MOUNTED", tmp_path / "settings.yaml")
    visits.MOUNTED.write_text("mode: allow")
    endpoint = kubeconfig.parse(yaml.safe_dump(sup.grant("pod", [([""], ["secrets"], ["list"])])).encode())
    async with Client(endpoint, "super") as client:
        chosen = await visits.choose_settings(client, NAMESPACE, None)
    assert (chosen.settings.mode, chosen.origin) == ("allow", str(visits.MOUNTED))


def test_a_conflict_a_held_upgrade_and_a_refused_copy_are_not_ready(sup, tenant, start, syncer):
    settings = {"mode": "warn", "kinds": ["StorageClass", "CustomResourceDefinition"]}

    def plan():
        document = json.loads(syncer("plan", "-o", "json", **settings).stdout)
        [report] = document["tenants"]
        assert document["daemonRunning"] is True
        return report["state"], report["ready"], {note["reason"] for note in report["notes"]}

    def widgets(version):
        return crd("example.com", "Widget", "widgets", version, labels=PUBLIC)

    tenant.create(CLASSES, local_storage("mine"))
    sup.create(CRDS, widgets("v1"))
    tenant.adopt(CRDS, "widgets.example.com")
    sup.register(tenant)
    daemon = start("--leader-elect", admission=True, **settings).wait_for("synced")
    assert plan() == ("synced", True, {"NotSupported"})

    sup.create(CLASSES, published("mine"))
    tenant.event("NameConflict")
    assert plan() == ("synced", False, {"NameConflict"})
    table = syncer("plan", **settings)
    assert (table.returncode, "Not ready: " in table.stdout, "No daemon" in table.stdout) == (0, True, False)
    tenant.delete(CLASSES, "mine")
    tenant.event("Published", "mine")

    closed = {
        "name": "closed.example.com",
        "clientConfig": {"url": f"https://127.0.0.1:{free_port()}"},
        "rules": [
            {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["storageclasses"]}
        ],
        "objectSelector": {"matchLabels": {"tier": "gold"}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    tenant.create(WEBHOOKS, {"metadata": {"name": "closed"}, "webhooks": [closed]})
    trial = local_storage("trial", labels={"tier": "gold"})
    eventually(lambda: tenant.call("POST", f"{CLASSES}?dryRun=All", trial)[0] == 500)
    sup.create(CLASSES, published("gold", {"tier": "gold"}))
    daemon.wait_for("syncing")
    assert plan() == ("syncing", False, {"SyncFailed"})
    sup.delete(CLASSES, "gold")

    widget = {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "one"}}
    tenant.must("POST", "/apis/example.com/v1/namespaces/default/widgets", widget)
    sup.purge(f"{CRDS}/widgets.example.com")
    sup.create(CRDS, widgets("v2"))
    tenant.event("UpgradeHeld")
    assert plan() == ("synced", False, {"UpgradeHeld"})
