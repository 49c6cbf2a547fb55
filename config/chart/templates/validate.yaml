{{- /*
A value that is missing would read as "off". It goes missing when it is set to null, or when --reuse-values puts an
older chart's defaults in place of these. The schema could require it, but could not name the remedy.
*/}}
{{- $required := list "rbac.aliases" "rbac.provisioningStalled" "rbac.quotas" "tenantStatus.installCRD"
  "webhook.enabled" "webhook.port" "webhook.service" "networkPolicy.enabled"
  "serviceMonitor.enabled" "prometheusRule.enabled" "dashboard.enabled" }}
{{- range $required }}
{{- $path := splitList "." . }}
{{- if not (hasKey (get $.Values (first $path) | default dict) (last $path)) }}
{{- fail (printf "There is no value for %s. Do not leave it blank, and upgrade with --reset-then-reuse-values, not --reuse-values." .) }}
{{- end }}
{{- end }}
