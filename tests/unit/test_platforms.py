"""What is read from a platform's objects, and what is logged of those that are passed over."""

import json

import pytest
import structlog
import yaml
from structlog.testing import CapturingLogger

from syncer import yamltext
from syncer.supercluster.platforms import PLATFORMS, base, is_reflected, vcluster_config
from syncer.supercluster.platforms.vcluster_config import BadConfig, Config

TO_HOST, FROM_HOST = "sync.toHost.storageClasses.enabled", "sync.fromHost.storageClasses.enabled"
SCHEDULER = "controlPlane.distro.k8s.scheduler.enabled"
SELECTOR = "sync.fromHost.storageClasses.selector"
CLASSES_TO_HOST = Config(to_host=frozenset({"StorageClass"}))


def helm_values(switches, release="red"):
    """About as long as a chart's values, with lookalikes of the switches in blocks that do not count."""
    decoy = {"sync": {"toHost": {"storageClasses": {"enabled": True}}}, "privateNodes": {"enabled": True}}
    filler = {f"other{n}": {"enabled": True, "list": ["*", decoy], "text": "a\n\nsync: b"} for n in range(20)}
    values = {"controlPlane": {"name": release, **filler}, "sync": {"toHost": dict(filler)}, **filler}
    for path, value in {FROM_HOST: "auto", **switches}.items():
        *parents, last = path.split(".")
        section = values
        for key in parents:
            section = section.setdefault(key, {})
        section[last] = value
    return json.loads(json.dumps(values))  # with no shared parts, which YAML would write as aliases


@pytest.mark.parametrize(
    ("switches", "config"),
    [
        ({}, Config()),
        ({TO_HOST: True}, CLASSES_TO_HOST),
        ({TO_HOST: None}, Config()),
        ({"sync.toHost.priorityClasses.enabled": True}, Config(to_host=frozenset({"PriorityClass"}))),
        ({"privateNodes.enabled": True, FROM_HOST: True}, Config(private_nodes=True)),
        ({FROM_HOST: True}, Config(classes_from_host=True)),
        ({FROM_HOST: "true"}, Config(classes_from_host=True)),
        ({"sync.toHost.persistentVolumes.enabled": True}, Config(syncs_volumes=True)),
        ({"sync.toHost.volumeSnapshots.enabled": True}, Config(syncs_snapshots=True)),
        ({SELECTOR: {"matchLabels": {"tier": "gold"}}}, Config()),
        ({FROM_HOST: True, SELECTOR: {"matchLabels": {}}}, Config(classes_from_host=True)),
        (
            {FROM_HOST: True, SELECTOR: {"matchLabels": {"tier": "gold"}}},
            Config(classes_from_host=True, selects_classes=True),
        ),
        ({SCHEDULER: True}, Config(classes_from_host=True)),
        ({"controlPlane.advanced.virtualScheduler.enabled": True}, Config(classes_from_host=True)),
        ({"sync.toHost.pods.hybridScheduling.enabled": True}, Config(classes_from_host=True)),
        ({SCHEDULER: True, FROM_HOST: False}, Config()),
        ({SCHEDULER: True, TO_HOST: True}, CLASSES_TO_HOST),
        ({SCHEDULER: True, "sync.toHost.persistentVolumeClaims.enabled": False}, Config()),
    ],
)
def test_a_vclusters_switches_read_as_in_vcluster_however_the_file_was_saved(switches, config):
    values = helm_values(switches)
    text = yaml.safe_dump(values)
    commented = text.replace("\nsync:\n", "\n\n# note\nsync:  # note\n# note\n")
    crlf = "\ufeff" + text.replace("\n", "\r\n")
    for saved in (text, text.rstrip(), commented, crlf, yaml.safe_dump(values, indent=4), json.dumps(values)):
        assert vcluster_config.parse(saved.encode()) == config


def test_an_alias_keeps_its_anchor():
    text = f"on: &on {{enabled: Yes}}\n{'# filler' * 200}\nsync:\n  toHost:\n    storageClasses: *on\n"
    assert vcluster_config.parse(text.encode()) == CLASSES_TO_HOST


def test_a_fleet_of_like_vclusters_costs_one_short_parse(monkeypatch):
    parsed, load = [], yamltext.load
    monkeypatch.setattr(yamltext, "load", lambda text: parsed.append(text) or load(text))
    for release in ("red", "blue", "green"):
        text = yaml.safe_dump(helm_values({"sync.toHost.pods.enabled": False}, release)).encode()
        assert text.count(b"\n") > 800
        vcluster_config.parse(text)
    [short] = parsed
    assert short.count(b"\n") < 20


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"token: [secret", "not valid YAML"),
        (b"\xff\x00", "not valid YAML"),
        (b"secret", "not a mapping"),
        (b"sync: {toHost: [secret]}", "not a mapping"),
        (b"sync: {toHost: {storageClasses: {enabled: auto}}}", f"{TO_HOST} is neither"),
        (b"privateNodes: {enabled: {a: secret}}", "privateNodes.enabled is neither"),
        pytest.param(b"sync: [" + b"a," * 100_000 + b"]", "32 KiB", id="dense"),
        pytest.param(b"sync:" + b"\n" * 100_000, "20,000 lines", id="long"),
    ],
)
def test_unreadable_settings_are_not_taken_for_the_defaults(text, message):
    with pytest.raises(BadConfig, match=message) as error:
        vcluster_config.parse(text)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({"labels": {"vcluster.loft.sh/managed-by": ""}}, True),
        ({"labels": {"k3k.io/clusterName": "red"}}, True),
        ({"annotations": {"tenancy.x-k8s.io/cluster": "red"}}, True),
        ({"labels": {"app": "vcluster"}, "annotations": None}, False),
    ],
)
def test_the_marks_of_every_platform_count(metadata, expected):
    assert is_reflected({"metadata": metadata}) is expected


@pytest.mark.parametrize("name", [name for name, platform in PLATFORMS.items() if platform.has_counterparts])
def test_little_is_kept_of_a_claims_annotations(name):
    keys = [f"vcluster.loft.sh/object-{key}" for key in ("namespace", "name", "uid")]
    keys += ["k3k.io/namespace", "k3k.io/name", "tenancy.x-k8s.io/uid"]
    marks = dict.fromkeys(keys, "x" * 40_000) | {
        "tenancy.x-k8s.io/cluster": "a",
        "tenancy.x-k8s.io/namespace": "b",
    }
    owners = {"vcluster.loft.sh/managed-by": "red", "k3k.io/clusterName": "red"}
    claim = {"metadata": {"name": "data", "namespace": "a-b", "annotations": marks, "labels": owners}}
    assert len(repr(PLATFORMS[name].origin_of(claim))) < 1000


def test_a_flood_of_passed_over_objects_is_cut_short_and_hides_no_other_reason(monkeypatch):
    captured = CapturingLogger()
    monkeypatch.setattr(base, "log", structlog.wrap_logger(captured, [lambda _, __, line: line]))
    log = base.PassedOver()
    for number in [*range(500)] * 2:
        log.report("vcluster", "Secret", {"uid": str(number), "name": "a"}, "flood")
    log.report("k3k", "Cluster", {"uid": "0", "name": "a"}, "other", phase="\x1b" + "x" * 10_000)
    assert [call.method_name for call in captured.calls] == ["info"] * 100 + ["warning", "info"]
    phase = captured.calls[-1].kwargs["phase"]
    assert phase.isprintable()
    assert len(phase) < 300
