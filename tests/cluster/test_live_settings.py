"""Settings that change under a running daemon."""

import itertools
import time
from datetime import UTC, datetime

import pytest
import yaml

from tests.cluster.helpers import guarding, has_classes
from tests.support.daemon import QUICK
from tests.support.objects import CLAIMS, CLASSES, NAMESPACE, claim, local_storage, published
from tests.support.waiting import consistently, eventually


class Mount:
    """A ConfigMap's volume, changed as the kubelet does it: by swapping a link to a new folder."""

    def __init__(self, folder):
        self._folder, self._numbers = folder, itertools.count()
        self.flag = f"--config={folder / 'settings.yaml'}"
        (folder / "settings.yaml").symlink_to("..data/settings.yaml")

    def write(self, **settings):
        version = self._folder / f"..{next(self._numbers)}"
        version.mkdir()
        (version / "settings.yaml").write_text(yaml.safe_dump({**QUICK, **settings}))
        (self._folder / "..next").symlink_to(version.name)
        (self._folder / "..next").replace(self._folder / "..data")


@pytest.fixture
def mount(tmp_path):
    return Mount(tmp_path)


def test_an_exception_adds_that_alone_live_and_ends_by_itself(sup, tenant, other, start, mount):
    def admits(cluster, path, obj):
        return cluster.call("POST", f"{path}?dryRun=All", obj)[0] == 201

    sup.create(CLASSES, published("standard", {"tier": "basic"}))
    sup.create(CLASSES, published("premium", annotations={"class-syncer/aliases": "io2"}))
    sup.create(CLASSES, published("gold"))
    red, _ = sup.register(tenant), sup.register(other)
    policies = [{"classSelector": {"matchLabels": {"tier": "basic"}}, "claims": "deny", "contact": "#basic"}]
    mount.write(policies=policies)
    daemon = guarding(start(mount.flag, admission=True), 2)
    assert not admits(tenant, CLASSES, local_storage("nfs"))

    exception = {"name": "red-nfs", "tenants": [red], "offer": ["premium"], "keep": {"names": ["nfs"]}}
    mount.write(policies=policies, exceptions=[exception])
    has_classes(tenant, "standard", "premium", "io2")
    tenant.create(CLASSES, local_storage("nfs"))
    eventually(lambda: "with these names: nfs" in tenant.summary())
    assert "Contact: #basic" in tenant.summary()
    assert not admits(tenant, CLAIMS, claim("data", storageClassName="gold"))
    assert (list(other.classes()), admits(other, CLASSES, local_storage("nfs"))) == (["standard"], False)

    mount.write(policies=policies, gracePeriod="soon")
    eventually(lambda: daemon.samples("syncer_settings_valid")[0].value == 0)
    assert "gracePeriod: 'soon'" in daemon.logs(level="error")[0]["error"]
    assert len(tenant.classes()) == 4

    # Super is silent from here on, so only a timer can end it.
    until = datetime.fromtimestamp(time.time() + 8, UTC)
    mount.write(policies=policies, exceptions=[{**exception, "until": until}])
    has_classes(tenant, "standard")
    assert datetime.now(UTC) >= until
    tenant.event("Removed", "nfs")
    assert daemon.metric("syncer_settings_valid") == 1
    assert len(daemon.logs(event="the tenant joined")) == 2


def test_a_first_namespace_selector_starts_its_watch_and_nothing_goes_until_it_answers(
    sup, tenant, start, mount
):
    def grant(*more):
        rules = [([""], ["secrets", "events", *more], ["*"]), (["storage.k8s.io"], ["*"], ["*"])]
        return sup.grant("syncer", [*rules, ([""], ["namespaces"], ["get"])])

    def watch_health():
        found = daemon.samples("syncer_super_watch_healthy")
        return [sample.value for sample in found if sample.labels["resource"] == "namespaces"]

    sup.register(tenant)
    sup.create(CLASSES, published("standard", annotations={"finance.example.com/code": "7"}))
    tenant.create(CLASSES, local_storage())
    base = {"sources": ["secret"], "gracePeriod": "0"}
    mount.write(**base, mode="warn")
    daemon = start(mount.flag, kubeconfig=grant()).wait_for("synced")
    assert watch_health() == []

    selector = {"matchLabels": {"kubernetes.io/metadata.name": NAMESPACE}}
    policies = [{"namespaceSelector": selector, "gracePeriod": "7d"}]
    mount.write(**base, policies=policies, dropMetadata=["finance.*"])
    eventually(lambda: watch_health() == [0])
    daemon.wait_for("syncing")
    consistently(lambda: "local-storage" in tenant.classes() and not tenant.saved())
    grant("namespaces")
    message = tenant.event("RemovalScheduled")["message"]
    assert any(
        f"{datetime.fromtimestamp(time.time() + 7 * 86400 - ago, UTC):%Y-%m-%d}" in message
        for ago in (0, 600)
    )
    eventually(lambda: "finance" not in str(tenant.classes()["standard"]["metadata"]["annotations"]))

    mount.write(**base, mode="allow", kinds=["StorageClass", "PriorityClass"])
    eventually(lambda: "Mode: allow" in tenant.summary())
    assert (watch_health(), daemon.metric("syncer_settings_valid")) == ([], 0)
    assert "kinds needs a restart" in daemon.text()
