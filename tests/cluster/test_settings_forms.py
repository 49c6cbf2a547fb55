"""syncer plan, on what operators keep in git."""

import json

import yaml

from tests.support.daemon import common_flags, run_command
from tests.support.objects import NAMESPACE, NAMESPACES


def test_plan_takes_helms_values_and_the_stored_config_map(sup, tenant, tmp_path):
    def mode_under(document):
        (tmp_path / "given.yaml").write_text(yaml.safe_dump(document))
        kubeconfig = common_flags(tmp_path, sup.config(), {})[0]
        done = run_command(tmp_path, "plan", kubeconfig, f"--config={tmp_path}/given.yaml", "-o", "json")
        return json.loads(done.stdout)["tenants"][0]["mode"]

    sup.register(tenant)
    assert mode_under({"replicas": 1}) == "warn"
    data = {"settings.yaml": "mode: allow\nsources: secret\n"}
    stored = sup.create(f"{NAMESPACES}/{NAMESPACE}/configmaps", {"metadata": {"name": "ours"}, "data": data})
    assert mode_under(stored) == "allow"
