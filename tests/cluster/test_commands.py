"""syncer plan and syncer uninstall."""

import json
import subprocess

from syncer.sandbox.process import free_port
from tests.cluster.helpers import guarding, has_classes
from tests.support.daemon import SYNCER, common_flags, sealed_environment
from tests.support.objects import CLASSES, DEFAULT, NAMESPACE, NAMESPACES, WEBHOOKS, local_storage, published


def test_plan_shows_what_run_then_does_and_writes_nothing(sup, tenant, start, syncer):
    sup.create(CLASSES, published("standard", annotations={**DEFAULT, "class-syncer/aliases": "gp2"}))
    tenant.create(CLASSES, local_storage(annotations=DEFAULT))
    tenant_id = sup.register(tenant)
    settings = {"policies": [{"name": "[bold]everyone"}], "kinds": ["StorageClass", "VolumeSnapshotClass"]}
    reader = sup.grant("reader", [(["*"], ["*"], ["get", "list"])])

    result = syncer("plan", "-o", "json", kubeconfig=reader, **settings)
    assert result.returncode == 1, result.stderr
    document = json.loads(result.stdout)
    [report] = document["tenants"]
    assert (report["id"], report["state"], report["policy"]) == (tenant_id, "syncing", "[bold]everyone")
    planned = sorted((change["action"], change["name"]) for change in report["changes"])
    assert planned == [("create", "gp2"), ("create", "standard"), ("remove", "local-storage")]
    assert [(change["action"], change["name"]) for change in document["super"]["changes"]] == [
        ("create", "gp2")
    ]
    table = syncer("plan", mode="warn", **settings).stdout
    assert "[bold]everyone" in table
    assert "mode enforce would remove it" in table
    assert not sup.writes() + tenant.writes()

    daemon = start(**settings)
    has_classes(tenant, "standard", "gp2")
    daemon.wait_for("synced")
    assert syncer("plan", **settings).returncode == 0

    down = sup.register(tenant.config(f"https://127.0.0.1:{free_port()}"), "down")
    result = syncer("plan", **settings)
    assert result.returncode == 2
    assert [line for line in result.stdout.splitlines() if line.split()[:2] == [down, "unreachable"]]
    assert syncer("plan", "--tenant", tenant_id, **settings).returncode == 0
    assert "is not registered" in syncer("plan", "--tenant", "no/such").stderr
    assert "cannot read" in syncer("plan", kubeconfig=sup.plane.config_for("bad-token")).stderr


def test_uninstall_waits_for_the_daemon_to_stop_and_takes_only_the_webhook(sup, tenant, start, syncer):
    sup.create(CLASSES, published("standard"))
    tenant.create(CLASSES, local_storage())
    sup.register(tenant)
    down = sup.register(tenant.config(f"https://127.0.0.1:{free_port()}"), "down")
    daemon = guarding(start("--leader-elect", admission=True))
    tenant.event("Removed")

    refused = syncer("uninstall", "--yes")
    assert (refused.returncode, "holds the Lease" in refused.stderr) == (2, True)
    assert daemon.stop() == 0
    assert tenant.get(WEBHOOKS, "class-syncer")
    assert "Mode: enforce" in tenant.summary()
    result = syncer("uninstall", "--yes")
    assert (result.returncode, f"{down}: not reached" in result.stdout) == (2, True)
    assert tenant.get(WEBHOOKS, "class-syncer") is None
    assert (list(tenant.classes()), len(tenant.saved())) == (["standard"], 1)
    assert ("was uninstalled" in tenant.summary(), "enforce" in tenant.summary()) == (True, False)


def test_no_command_takes_empty_settings_for_the_defaults(sup, tenant, tmp_path):
    def refuses(origin, *words):
        options = {"capture_output": True, "text": True, "env": sealed_environment(tmp_path), "timeout": 30}
        result = subprocess.run([*SYNCER, *words, kubeconfig], check=False, **options)
        assert result.returncode == 2, words
        assert f"{origin}: it is empty; {{}} asks for the defaults" in result.stderr

    tenant.create(CLASSES, local_storage())
    sup.register(tenant)
    kubeconfig, config = common_flags(tmp_path, sup.config(), {})
    (tmp_path / "settings.yaml").write_text("# mode: warn\n---\n")
    installed = {"metadata": {"name": "class-syncer-settings"}, "data": {"settings.yaml": ""}}
    sup.create(f"{NAMESPACES}/{NAMESPACE}/configmaps", installed)
    for words in (["plan"], ["uninstall", "--yes"]):
        refuses("settings.yaml", *words, config)
        refuses("class-syncer-settings", *words)
    refuses("settings.yaml", "run", config, f"--metrics-bind-address=127.0.0.1:{free_port()}")
    assert not tenant.requests()
