{{- /*
A value that is missing would read as "off". It goes missing when it is set to null, or when --reuse-values puts an
older chart's defaults in place of these. The schema could require it, but could not name the remedy.
Helm renders the templates in reverse order of their names, so this fails before another trips over the gap.
*/}}
{{- $required := list "serviceAccount.create" "rbac.create" "rbac.aliases" "rbac.provisioningStalled" "rbac.quotas"
  "tenantStatus.installCRD" "webhook.enabled" "webhook.port" "webhook.service" "networkPolicy.enabled"
  "serviceMonitor.enabled" "prometheusRule.enabled" "dashboard.enabled" "securityContext.allowPrivilegeEscalation" }}
{{- range $required }}
{{- $path := splitList "." . }}
{{- if kindIs "invalid" (dig (last $path) nil (get $.Values (first $path) | default dict)) }}
{{- fail (print "There is no value for " . ". If you used --reuse-values, it hid this chart's defaults: "
  "use --reset-then-reuse-values, or -f with your values file. Otherwise, do not set it to null.") }}
{{- end }}
{{- end }}
