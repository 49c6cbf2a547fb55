"""The chart's CRD of TenantStatus, made from the daemon's model. As a program, it updates the chart."""

import yaml

from syncer.rules.status.crd import definition
from tests.deploy.chart import CHART, ROOT

TEMPLATE = ROOT / CHART / "templates/status-crd.yaml"
_BEFORE = """\
{{- /* Made from syncer/rules/tenant_status.py by `make manifests`. Do not edit. */}}
{{- /* Not in crds/, which an upgrade skips. Of several releases in one cluster, the first owns it. */}}
{{- if .Values.tenantStatus.installCRD }}
{{- $found := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "NAME" }}
{{- $owner := dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $found }}
{{- if or (not $found) (eq $owner .Release.Namespace) }}
"""
_AFTER = "{{- end }}\n{{- end }}\n"


def template_text():
    crd = definition()
    body = yaml.safe_dump(crd, sort_keys=False, default_flow_style=None, width=200)
    return _BEFORE.replace("NAME", crd["metadata"]["name"]) + body + _AFTER


if __name__ == "__main__":
    TEMPLATE.write_text(template_text())
