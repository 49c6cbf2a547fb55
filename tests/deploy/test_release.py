"""One version in everything that is released, and the way back to the release before."""

import re
import subprocess

import pytest
import yaml

from syncer import __version__
from tests.cluster.helpers import annotate, come_to_rest, guarding, has_classes, uid
from tests.deploy import release
from tests.deploy.chart import CHART, ROOT, helm
from tests.support.daemon import common_flags, sealed_environment
from tests.support.objects import CLASSES, DEFAULT, NAMESPACE, SECRETS, local_storage, published
from tests.support.releases import FORMAT_1, LAST_0_1, PREVIOUS, Commit
from tests.support.statuses import STATUSES, is_ready, named, status_of
from tests.support.usage import use

CHANGELOG = (ROOT / "CHANGELOG.md").read_text()
ALIASES = "class-syncer/aliases"


def test_the_artifacts_and_the_changelog_have_one_version(tmp_path):
    release.build(tmp_path, "example.com:5000/syncer")
    assert release.disagreements(release.versions(tmp_path, CHANGELOG)) == []
    [problem] = release.disagreements(release.versions(tmp_path, "## 0.0.1\n"))
    assert problem.startswith("the changelog has version 0.0.1")
    [manifests] = (file.read_text() for file in tmp_path.glob("*.yaml"))
    assert next(yaml.safe_load_all(manifests))["kind"] == "Namespace"
    assert f'image: "example.com:5000/syncer:{__version__}"' in manifests


@pytest.mark.parametrize("image", ["class-syncer", "class-syncer:latest", "example.com:5000/syncer"])
def test_an_image_that_the_chart_would_not_pull_is_not_released(image, monkeypatch):
    monkeypatch.setattr("sys.argv", ["release", "buildah", image])
    with pytest.raises(SystemExit, match=f"IMAGE must end in :{__version__}"):
        release.main()


def test_no_earlier_release_has_this_version():
    """A node that has an image of this tag would keep it."""
    for commit in (FORMAT_1, LAST_0_1, PREVIOUS):
        source = subprocess.check_output(["git", "show", f"{commit}:syncer/__init__.py"], cwd=ROOT, text=True)
        assert re.search(r'__version__ = "(.+)"', source)[1] != __version__


def test_the_rollback_in_the_changelog_loses_nothing(sup, tenant, install, run_pod, tmp_path):
    sup.create(CLASSES, published("standard", annotations={**DEFAULT, ALIASES: "gp2"}))
    sup.create(CLASSES, published("old", annotations={ALIASES: "ended"}))
    for name in ("in-use", "unused"):
        tenant.create(CLASSES, local_storage(name))
    for cluster, name in ((tenant, "old"), (tenant, "in-use"), (tenant, "ended"), (sup, "ended")):
        use(cluster, name, name)
    tenant_id = sup.register(tenant)
    install(settings={"mode": "enforce", "gracePeriod": "1s", "withdrawDelay": "500ms"})
    new = guarding(run_pod())
    has_classes(tenant, "standard", "gp2", "old", "ended", "in-use")
    sup.patch(CLASSES, "old", {"metadata": {"labels": None, **annotate({ALIASES: None})["metadata"]}})
    sup.event("AliasKept", "ended")
    for name in ("old", "ended"):
        tenant.event("Retiring", name)
    status_of(sup, tenant_id, lambda status: "Retiring" in named(status["recent"], "reason"))
    come_to_rest(tenant)
    assert new.stop() == 0

    def stored():
        objects = [*tenant.classes().values(), *sup.classes().values(), *sup.items(STATUSES)]
        return set(map(uid, objects)), tenant.saved(), sup.get(SECRETS, "class-syncer-webhook")

    before, log = stored(), tenant.log()
    earlier = Commit(LAST_0_1, tmp_path)
    [values] = re.findall(r"--set (settings\.mode=\S+)", CHANGELOG.partition("### Rollback")[2])
    where = f"--namespace={NAMESPACE}"
    saved = yaml.safe_load(helm("get", "values", "class-syncer", where, "-o", "yaml", cluster=sup).stdout)
    helm("upgrade", "class-syncer", earlier.root / CHART, where, f"--set={values}", values=saved, cluster=sup)
    old = run_pod(program=earlier.command).wait_for("synced")
    tenant.event("NotSupported", "in-use")
    sup.create(CLASSES, published("later"))
    status_of(sup, tenant_id, lambda status: is_ready(status) and "later" in named(status["classes"]))
    come_to_rest(tenant)

    objects, *rest = stored()
    assert (before[0] - objects, tuple(rest)) == (set(), before[1:])
    assert tenant.log()[: len(log)] == log
    assert not old.logs(level="error")


def test_the_first_release_cannot_be_told_to_keep_a_class_in_use(sup, tmp_path):
    command = [*Commit(FORMAT_1, tmp_path).command, "plan"]
    flags = common_flags(tmp_path, sup.config(), {"withdrawal": "safe"})
    done = subprocess.run(
        [*command, *flags], capture_output=True, text=True, env=sealed_environment(tmp_path), check=False
    )
    assert (done.returncode, "withdrawal" in done.stderr) == (2, True)
    assert FORMAT_1 in CHANGELOG.partition("### Rollback")[2]
