"""The same assertions hold for a real apiserver and for the simulated one."""

import contextlib
import json

import pytest

from tests.simulated.webhook import class_webhook, refuse
from tests.support.objects import (
    CLAIMS,
    CLASSES,
    CONFIG_MAPS,
    DEFAULT,
    NAMESPACES,
    WEBHOOKS,
    claim,
    crd,
    storage_class,
)
from tests.support.waiting import eventually

DRY_RUN = f"{CLASSES}?dryRun=All"


def outcome(cluster, *request):
    status, body = cluster.call(*request)
    return status, body.get("reason")


def names(items):
    return [item["metadata"]["name"] for item in items]


def watched(cluster, path, version):
    """Everything that a watch from this version says before its timeout ends it."""
    with contextlib.closing(cluster.plane.connect()) as connection:
        connection.request("GET", f"{path}watch=true&resourceVersion={version}&timeoutSeconds=1")
        return [json.loads(line) for line in connection.getresponse()]


def test_a_class_gets_its_defaults_and_an_identity(cluster):
    made = cluster.create(f"{CLASSES}?fieldManager=me", storage_class("fast", parameters={}))
    assert cluster.get(CLASSES, "fast") == made
    metadata = made.pop("metadata")
    assert set(metadata) == {"name", "uid", "resourceVersion", "creationTimestamp", "managedFields"}
    assert metadata["managedFields"][0]["manager"] == "me"
    assert made == {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "provisioner": "csi.example.com",
        "reclaimPolicy": "Delete",
        "volumeBindingMode": "Immediate",
    }
    assert cluster.get(NAMESPACES, "kube-system")["metadata"]["uid"] != metadata["uid"]


def test_a_dry_run_stores_nothing_and_still_meets_a_taken_name(cluster):
    assert cluster.call("POST", DRY_RUN, storage_class("fast"))[0] == 201
    assert outcome(cluster, "GET", f"{CLASSES}/fast") == (404, "NotFound")
    cluster.create(CLASSES, storage_class("fast"))
    for path in (CLASSES, DRY_RUN):
        assert outcome(cluster, "POST", path, storage_class("fast")) == (409, "AlreadyExists")


@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_a_404_names_the_object_that_is_missing(cluster, method):
    expected = {
        CLASSES: {"name": "absent", "group": "storage.k8s.io", "kind": "storageclasses"},
        CONFIG_MAPS: {"name": "absent", "kind": "configmaps"},
    }
    assert {path: cluster.call(method, f"{path}/absent")[1]["details"] for path in expected} == expected


def test_an_update_needs_the_current_version_and_the_same_immutable_fields(cluster):
    first, path = cluster.create(CLASSES, storage_class("fast")), f"{CLASSES}/fast"
    assert cluster.must("PUT", path, first) == first
    second = cluster.must("PUT", path, {**first, "allowVolumeExpansion": True})
    assert second["metadata"]["uid"] == first["metadata"]["uid"]
    assert outcome(cluster, "PUT", path, first) == (409, "Conflict")
    assert outcome(cluster, "PUT", path, {**second, "parameters": {"a": "b"}}) == (422, "Invalid")


@pytest.mark.parametrize("key", ["uid", "resourceVersion"])
def test_a_delete_honours_its_preconditions(cluster, key):
    metadata, path = cluster.create(CLASSES, storage_class("fast"))["metadata"], f"{CLASSES}/fast"
    assert outcome(cluster, "DELETE", path, {"preconditions": {key: "1"}}) == (409, "Conflict")
    assert cluster.call("DELETE", path, {"preconditions": {key: metadata[key]}})[0] == 200
    assert outcome(cluster, "DELETE", path) == (404, "NotFound")


def test_a_finalizer_keeps_a_deleted_class_until_it_is_removed(cluster):
    cluster.create(CLASSES, storage_class("fast"))
    cluster.patch(CLASSES, "fast", {"metadata": {"finalizers": ["example.com/hold"]}})
    cluster.delete(CLASSES, "fast")
    assert "deletionTimestamp" in cluster.get(CLASSES, "fast")["metadata"]
    cluster.patch(CLASSES, "fast", {"metadata": {"finalizers": None}})
    assert cluster.get(CLASSES, "fast") is None


def test_the_pages_of_a_list_show_one_moment(cluster):
    for name in "cab":
        cluster.create(CLASSES, storage_class(name))
    first = cluster.must("GET", f"{CLASSES}?limit=2")
    cluster.create(CLASSES, storage_class("d"))
    last = cluster.must("GET", f"{CLASSES}?limit=2&continue={first['metadata']['continue']}")
    assert (names(first["items"]), first["metadata"]["remainingItemCount"]) == (["a", "b"], 1)
    assert names(last["items"]) == ["c"]
    assert last["metadata"] == {"resourceVersion": first["metadata"]["resourceVersion"]}
    assert "kind" not in last["items"][0]
    assert cluster.must("GET", f"{CLASSES}?limit=1&continue={first['metadata']['continue']}") == last


def test_a_watch_replays_the_selected_changes_since_its_version(cluster):
    version = cluster.create(CLASSES, storage_class("before"))["metadata"]["resourceVersion"]
    cluster.create(CLASSES, storage_class("fast"))
    cluster.create(CLASSES, storage_class("unselected"))
    cluster.patch(CLASSES, "fast", {"allowVolumeExpansion": True})
    cluster.delete(CLASSES, "fast")
    events = watched(cluster, f"{CLASSES}?fieldSelector=metadata.name=fast&", version)
    assert [event["type"] for event in events] == ["ADDED", "MODIFIED", "DELETED"]
    assert {event["object"]["kind"] for event in events} == {"StorageClass"}
    versions = [int(event["object"]["metadata"]["resourceVersion"]) for event in events]
    assert versions == sorted(set(versions))


def test_namespaced_objects_are_found_by_namespace_and_label(cluster):
    removed = {"class-syncer/removed": "true"}
    cluster.create(CONFIG_MAPS, {"metadata": {"name": "saved", "labels": removed}, "data": {"a": "1"}})
    cluster.create(CONFIG_MAPS, {"metadata": {"name": "unlabelled"}})
    cluster.create(f"{NAMESPACES}/default/configmaps", {"metadata": {"name": "far", "labels": removed}})
    assert names(cluster.saved()) == ["saved"]
    assert cluster.patch(CONFIG_MAPS, "saved", {"data": {"a": None, "b": "2"}})["data"] == {"b": "2"}
    cluster.create(CLAIMS, claim("data"))
    [found] = cluster.items("/api/v1/persistentvolumeclaims")
    assert (found["metadata"]["namespace"], found["status"]) == ("default", {"phase": "Pending"})


def test_a_new_claim_gets_the_default_class_and_its_status_is_written_apart(cluster):
    cluster.create(CLASSES, storage_class("fast", annotations=DEFAULT))
    dry_run = f"{CLAIMS}?dryRun=All"
    eventually(lambda: cluster.must("POST", dry_run, claim("data"))["spec"].get("storageClassName") == "fast")
    defaulted = cluster.must("POST", dry_run, claim("data", storageClassName=None))
    assert defaulted["spec"]["storageClassName"] == "fast"
    assert "f:storageClassName" not in json.dumps(defaulted["metadata"]["managedFields"])
    bound = {"status": {"phase": "Bound"}}
    made = cluster.create(CLAIMS, {**claim("data", storageClassName=""), **bound})
    assert (made["spec"]["storageClassName"], made["status"]) == ("", {"phase": "Pending"})
    assert made["metadata"]["finalizers"] == ["kubernetes.io/pvc-protection"]
    assert cluster.patch(CLAIMS, "data", bound)["status"] == {"phase": "Pending"}
    changed = cluster.patch(CLAIMS, "data/status", {**bound, "spec": {"volumeName": "pv"}})
    assert (changed["status"], changed["spec"]) == (bound["status"], made["spec"])


def test_a_secret_is_stored_encoded(cluster):
    secret = {"metadata": {"name": "key"}, "stringData": {"a": "b"}}
    made = cluster.create(f"{NAMESPACES}/default/secrets", secret)
    assert (made["type"], made["data"], made.get("stringData")) == ("Opaque", {"a": "Yg=="}, None)


def test_a_field_belongs_to_whoever_last_changed_it(cluster):
    cluster.create(f"{CLASSES}?fieldManager=me", storage_class("fast", {"a": "1", "b": "1", "c": "1"}))
    cluster.patch(CLASSES, "fast?fieldManager=remover", {"metadata": {"labels": {"c": None}}})
    changed = cluster.patch(CLASSES, "fast?fieldManager=you", {"metadata": {"labels": {"a": "1", "b": "2"}}})
    owned = {
        entry["manager"]: entry["fieldsV1"]["f:metadata"]["f:labels"].keys() - {"."}
        for entry in changed["metadata"]["managedFields"]
    }
    assert owned == {"me": {"f:a"}, "you": {"f:b"}}


def test_an_apply_creates_what_is_missing(cluster):
    headers = {"Content-Type": "application/apply-patch+yaml"}
    with contextlib.closing(cluster.plane.connect()) as connection:
        connection.request(
            "PATCH", f"{CLASSES}/fast?fieldManager=me", json.dumps(storage_class("fast")), headers
        )
        answer = json.load(connection.getresponse())
    assert cluster.get(CLASSES, "fast") == answer


def test_a_crd_is_served_and_discovered(cluster):
    api = "/apis/example.com/v1alpha1"
    widgets = f"{api}/namespaces/default/widgets"
    assert cluster.call("GET", widgets)[0] == 404
    cluster.install(crd("example.com", "Widget", "widgets", "v1alpha1"))
    widget = {"apiVersion": "example.com/v1alpha1", "kind": "Widget", "status": {"size": 1}}
    cluster.create(widgets, {**widget, "metadata": {"name": "one"}})
    [found] = cluster.items(f"{api}/widgets")
    assert widget.items() <= found.items()
    eventually(lambda: "example.com" in [group["name"] for group in cluster.must("GET", "/apis")["groups"]])
    eventually(lambda: [each["name"] for each in cluster.must("GET", api)["resources"]] == ["widgets"])


def test_a_webhook_is_asked_before_the_store_and_its_refusal_is_passed_on(cluster):
    cluster.create(CLASSES, storage_class("fast"))
    with class_webhook(cluster, lambda request: refuse("not here")) as seen:
        eventually(
            lambda: cluster.call("POST", f"{DRY_RUN}&fieldManager=me", storage_class("fast"))[0] == 403
        )
        message = cluster.call("DELETE", f"{CLASSES}/fast")[1]["message"]
    assert message == 'admission webhook "policy.example.com" denied the request: not here'
    create, delete = seen[-2:]
    assert set(create) == {
        *("uid", "kind", "resource", "requestKind", "requestResource", "name", "operation"),
        *("userInfo", "object", "oldObject", "dryRun", "options"),
    }
    assert create["kind"] == {"group": "storage.k8s.io", "version": "v1", "kind": "StorageClass"}
    assert (create["operation"], create["dryRun"], create["oldObject"]) == ("CREATE", True, None)
    assert (create["object"]["reclaimPolicy"], create["options"]["fieldManager"]) == ("Delete", "me")
    assert (delete["operation"], delete["dryRun"], delete["object"]) == ("DELETE", False, None)
    assert delete["oldObject"]["metadata"]["name"] == "fast"


@pytest.mark.parametrize(("policy", "status"), [("Ignore", 201), ("Fail", 500)])
def test_a_dead_webhook_is_judged_by_its_failure_policy(cluster, policy, status):
    with class_webhook(cluster, lambda request: refuse("not here"), failurePolicy=policy):
        eventually(lambda: cluster.call("POST", DRY_RUN, storage_class("fast"))[0] == 403)
    assert cluster.call("POST", CLASSES, storage_class("fast"))[0] == status
    [hook] = cluster.get(WEBHOOKS, "policy")["webhooks"]
    defaults = hook["matchPolicy"], hook["timeoutSeconds"], hook["objectSelector"], hook["rules"][0]["scope"]
    assert defaults == ("Equivalent", 10, {}, "*")


def test_only_the_daemons_real_writes_are_counted(cluster):
    cluster.create(CLASSES, storage_class("by-the-test"))
    headers = {"User-Agent": "class-syncer/0", "Content-Type": "application/json"}
    with contextlib.closing(cluster.plane.connect()) as connection:
        for path in (DRY_RUN, CLASSES, CLASSES):
            connection.request("POST", path, json.dumps(storage_class("fast")), headers)
            connection.getresponse().read()
    expected = [("create", "storageclasses", "fast", status) for status in (201, 409)]
    eventually(lambda: sorted(cluster.writes()) == expected)
