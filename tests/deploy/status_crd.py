"""The chart's CRD of TenantStatus, made from the daemon's model. As a program, it updates the chart."""

import yaml

from syncer.rules.status.crd import definition
from tests.deploy.chart import CHART, ROOT

TEMPLATE = ROOT / CHART / "templates/status-crd.yaml"
_BEFORE = """\
{{- /* Made from syncer/rules/status/model.py by `make manifests`. Do not edit. */}}
{{- /* Not in crds/, which an upgrade skips. */}}
{{- if and .Values.tenantStatus.installCRD (not (include "syncer.otherOwnerOfCRD" .)) }}
metadata:
  name: NAME
  labels:
    {{- include "syncer.labels" (list .) | nindent 4 }}
  # Deleting it would delete the statuses of every release. These tell Helm, Argo CD and Flux to keep it.
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    kustomize.toolkit.fluxcd.io/prune: disabled
"""


def template_text():
    crd = definition()
    name = crd.pop("metadata")["name"]
    head = yaml.safe_dump({key: crd.pop(key) for key in ("apiVersion", "kind")})
    body = yaml.safe_dump(crd, sort_keys=False, default_flow_style=None, width=200)
    return _BEFORE.replace("NAME", name).replace("metadata:", f"{head}metadata:") + body + "{{- end }}\n"


if __name__ == "__main__":
    TEMPLATE.write_text(template_text())
