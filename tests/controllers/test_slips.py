"""An operator's slip is named once, wherever operators look, and clears when it is mended."""

import json
import time

import yaml

from syncer.rules.shards import Shard
from syncer.rules.slips.census import Census
from tests.cluster import platforms
from tests.cluster.helpers import annotate, apply, copy_of, guarding, has_classes, label, labels
from tests.controllers.slips import counted, planned, warns
from tests.support.objects import (
    CLASSES,
    CRDS,
    DEFAULT,
    NAMESPACE,
    NAMESPACES,
    PUBLIC,
    SECRETS,
    crd,
    local_storage,
    published,
    storage_class,
)
from tests.support.statuses import install_crd
from tests.support.waiting import eventually

[PUBLIC_KEY] = PUBLIC
STD = {"name": "std", "tenantSelector": {"matchLabels": {"plan": "std"}}}
SDT = {"name": "std", "tenantSelector": {"matchLabels": {"plan": "sdt"}}}


def change_settings(daemon, **settings):
    (daemon.folder / "settings.yaml").write_text(yaml.safe_dump(settings))


def test_a_near_miss_of_the_public_label_is_named_and_not_obeyed(sup, tenant, start, syncer):
    for name, value in (("upper", "True"), ("yes", "yes"), ("empty", ""), ("off", "false")):
        sup.create(CLASSES, storage_class(name, {PUBLIC_KEY: value}))
    sup.create(CLASSES, storage_class("annotated", annotations=PUBLIC))
    sup.create(CRDS, crd("example.com", "Widget", "widgets", labels={PUBLIC_KEY: "True"}))
    sup.register(tenant)
    settings = {"kinds": ["StorageClass", "CustomResourceDefinition"]}
    daemon = start(**settings).wait_for("synced")
    warns(daemon, InvalidValue=4, MistypedKey=1)
    for name in ("upper", "yes", "empty", "annotated", "widgets.example.com"):
        assert "so it is not published" in sup.event("PublishWarning", name)["message"]
    assert not tenant.classes()
    assert {each["message"] for each in planned(syncer, **settings)} == {
        each["message"] for each in sup.events("PublishWarning")
    }
    assert syncer("plan", **settings).returncode == 0

    for name in ("upper", "yes", "empty", "annotated"):
        sup.patch(CLASSES, name, label(**PUBLIC))
    sup.patch(CRDS, "widgets.example.com", label(**PUBLIC))
    warns(daemon)
    has_classes(tenant, "upper", "yes", "empty", "annotated")


def test_annotations_that_cannot_work_are_named_with_their_likely_meaning(sup, start):
    sup.create(CLASSES, published("gp3"))
    sup.create(CLASSES, published("a", annotations={"class-syncer/retire_on": "2020-01-01"}))
    sup.create(CLASSES, published("b", {"class-syncer/retire-on": "2020-01-01"}))
    sup.create(CLASSES, published("c", annotations={"class-syncer/successor": "gp33"}))
    sup.create(CLASSES, published("d", annotations={"class-syncer/aliases": "x and y"}))
    sup.create(CLASSES, local_storage("e", labels=PUBLIC, annotations={"class-syncer/aliases": "disk"}))
    warns(start(), MistypedKey=2, UnknownClass=1, AliasRefused=2)
    for name in "ab":
        assert "mean the annotation class-syncer/retire-on?" in sup.event("PublishWarning", name)["message"]
    assert "Did you mean gp3?" in sup.event("PublishWarning", "c")["message"]
    assert 'meant "x, y"' in sup.event("AliasRefused", "d")["message"]
    assert "no provisioner" in sup.event("AliasRefused", "e")["message"]
    has_classes(sup, "gp3", *"abcdexy")


def test_a_default_is_named_when_its_date_comes_and_an_exception_when_it_ends(sup, start, clock):
    sup.create(CLASSES, published("gp3"))
    marks = {**DEFAULT, "class-syncer/retire-on": "2099-01-01", "class-syncer/successor": "gp3"}
    sup.create(CLASSES, published("old", annotations=marks))
    daemon = start(exceptions=[{"tenants": ["a/b"], "offer": ["gp3"], "until": "2099-01-01"}])
    warns(daemon)
    clock.shift(100 * 366 * 86400)
    warns(daemon, RetiredDefault=1, ExceptionExpired=1)
    assert 'Move the default to "gp3"' in sup.event("PublishWarning", "old")["message"]
    sup.patch(CLASSES, "gp3", annotate(DEFAULT))
    sup.patch(CLASSES, "old", annotate(dict.fromkeys(DEFAULT)))
    warns(daemon, ExceptionExpired=1)


def test_a_mistyped_selector_is_reported_once_by_two_shards_and_clears_with_the_settings(
    sup, tenant, other, start, syncer
):
    install_crd(sup)
    sup.register(tenant, labels={"plan": "std"})
    first, second = (start(f"--shard={number}/2", policies=[SDT]) for number in range(2))
    warns(first, NoMatch=1)
    sup.register(other, labels={"plan": "std"})
    time.sleep(20)
    [event] = sup.events("PublishWarning")
    assert (event["involvedObject"]["name"], event["count"]) == ("class-syncer-settings", 1)
    for part in ("plan=sdt", "plan=std", "offered every published class"):
        assert part in event["message"]
    assert [len(each.logs(reason="PublishWarning")) for each in (first, second)] == [1, 0]
    assert not counted(second)
    [shown] = json.loads(syncer("status", "-o", "json").stdout)["warnings"]
    assert shown == {"kind": "Policy", "name": "std", "reason": "NoMatch", "message": event["message"]}
    assert planned(syncer, policies=[SDT]) == [shown]
    change_settings(first, policies=[STD])
    warns(first)
    eventually(lambda: "Warning" not in syncer("status").stdout)


def test_an_event_on_the_settings_has_the_uid_by_which_kubectl_describe_finds_it(sup, tenant, start):
    maps = f"{NAMESPACES}/{NAMESPACE}/configmaps"
    sup.create(maps, {"metadata": {"name": "class-syncer-settings"}})
    sup.register(tenant, labels={"plan": "std"})
    daemon = start(policies=[SDT])
    about = sup.event("PublishWarning")["involvedObject"]
    assert about.get("uid") == sup.get(maps, "class-syncer-settings")["metadata"]["uid"]
    assert len(daemon.logs(reason="PublishWarning")) == 1


def test_a_slip_on_a_registration_is_named_on_its_secret(sup, tenant, other, start):
    sup.register(tenant, labels={"plan": "std"})
    sup.register(other, labels={"plan": "Std"})
    sup.create(SECRETS, {"metadata": {"name": "green", "labels": {"class-syncer/tennant": "true"}}})
    sup.create(SECRETS, {"metadata": {"name": "unrelated", "labels": {"tenant": "green"}}})
    daemon = start(policies=[STD], admission=True)
    warns(daemon, MistypedKey=1, MistypedLabel=1)
    assert "registers no tenant" in sup.event("PublishWarning", "green")["message"]
    assert "Did you mean plan=std?" in sup.event("PublishWarning", other.name)["message"]
    sup.delete(SECRETS, "green")
    sup.patch(SECRETS, other.name, label(plan="std"))
    warns(daemon)


def test_a_selectors_label_that_one_secret_has_as_an_annotation_is_named(sup, tenant, other, start):
    sup.register(tenant, labels={"plan": "std"})
    sup.register(other)
    sup.patch(SECRETS, other.name, annotate({"plan": "std", "owner": "blue"}))
    daemon = start(policies=[STD])
    warns(daemon, MistypedLabel=1)
    assert "plan as an annotation" in sup.event("PublishWarning", other.name)["message"]
    sup.patch(SECRETS, other.name, label(plan="std"))
    warns(daemon)


def test_a_keep_entry_is_compared_with_the_tenants_classes(sup, tenant, start, syncer):
    tenant.create(CLASSES, local_storage("nfs"))
    sup.register(tenant)
    settings = {"mode": "warn", "policies": [{"keep": {"names": ["nsf", "smb", "local-*"]}}]}
    daemon = start(**settings)
    warns(daemon, NoMatch=2)
    near, absent = (each["message"] for each in planned(syncer, **settings))
    assert ("Did you mean nfs?" in near, '"smb"' in absent) == (True, True)
    tenant.create(CLASSES, local_storage("smb"))
    warns(daemon, NoMatch=1)


def test_a_keep_entry_may_be_for_a_tenant_of_another_shard(sup, tenant, other, start):
    names = [f"t{number}" for number in range(20)]
    first, second = (
        next(name for name in names if Shard(number, 2).serves(f"{NAMESPACE}/{name}")) for number in range(2)
    )
    other.create(CLASSES, local_storage("nfs"))
    sup.register(tenant, first)
    sup.register(other, second)
    daemon = start("--shard=0/2", policies=[{"keep": {"names": ["nfs"]}}]).wait_for("synced")
    time.sleep(30)
    warns(daemon)


def test_status_always_has_its_warnings_and_says_when_they_are_old(sup, start, syncer):
    def shown():
        result = syncer("status", "-o", "json")
        return len(json.loads(result.stdout)["warnings"]), "No daemon is running" in result.stderr

    install_crd(sup)
    sup.create(CLASSES, storage_class("upper", {PUBLIC_KEY: "True"}))
    assert shown() == (0, True)
    daemon = start()
    eventually(lambda: shown() == (1, False))
    daemon.stop()
    assert shown() == (1, True)


def test_nothing_is_concluded_while_some_tenants_cannot_be_read(sup, tenant, start):
    sup.install(platforms.K3K_CRD)
    sup.register(tenant)
    readable = ["storageclasses", "namespaces", "leases", "events", "tenantstatuses", "secrets"]
    config = sup.grant("narrow", [(["*"], readable, ["*"])])
    daemon = start(kubeconfig=config, sources=["secret", "k3k"], policies=[STD])
    time.sleep(30)
    warns(daemon)
    sup.grant("narrow", [(["*"], ["*"], ["*"])])
    warns(daemon, NoMatch=1)


def test_at_rest_no_tenant_is_checked_and_a_change_checks_only_its_own(sup, start, monkeypatch):
    checked, count = [], Census.count
    monkeypatch.setattr(Census, "count", lambda self, *args: (checked.append(args[0]), count(self, *args)))
    secret = {"metadata": {"labels": {"class-syncer/tenant": "true", "plan": "std"}}}
    sup.preload(SECRETS, secret, [f"t{number}" for number in range(1000)])
    daemon = start("--shard=0/200", sources=["secret"], policies=[STD], ready=False)
    eventually(lambda: len(checked) == 1000)
    checked.clear()
    time.sleep(20)
    before = daemon.metric("syncer_reconcile_total", controller="warnings", result="ok")
    time.sleep(200)
    assert daemon.metric("syncer_reconcile_total", controller="warnings", result="ok") == before
    sup.patch(SECRETS, "t7", label(plan="sdt"))
    warns(daemon, MistypedLabel=1)
    assert checked == ["class-syncer/t7"]


def test_turning_to_host_off_is_not_put_down_to_the_tenant(sup, tenant, start):
    sup.create(CLASSES, published("standard", annotations=DEFAULT))
    platforms.vcluster_config(sup, "red", {"sync": {"toHost": {"storageClasses": {"enabled": True}}}})
    platforms.vcluster(sup, "red", tenant.config())
    start(sources=["vcluster"]).wait_for("synced")
    platforms.vcluster_config(sup, "red", {"sync": {}})
    copy_of(tenant, "standard", lambda found: "vcluster.loft.sh/controlled-by" in labels(found))
    time.sleep(10)
    assert [each["reason"] for each in tenant.events(name="standard")] == ["Published"]
    assert not tenant.saved()


def test_what_from_host_tries_is_not_put_down_to_the_tenant(sup, tenant, start, syncer):
    install_crd(sup)
    sup.create(CLASSES, storage_class("private"))
    platforms.vcluster_config(sup, "red", {"sync": {"fromHost": {"storageClasses": {"enabled": True}}}})
    platforms.vcluster(sup, "red", tenant.config())
    guarding(start(sources=["vcluster"], admission=True))
    for obj in (*[storage_class("private")] * 3, local_storage("own")):
        assert apply(tenant, obj).returncode == 1
    time.sleep(20)
    assert [each["involvedObject"]["name"] for each in tenant.events("Rejected")] == ["own"]
    [status] = json.loads(syncer("status", "-o", "json").stdout)["tenants"]
    assert [each["name"] for each in status["requests"]] == ["own"]
    assert "fromHost" in sup.event("Contested")["message"]
