{{/* The daemon ignores letter case, surrounding spaces and empty keys, and takes one value for a list. So must the chart. */}}

{{/*
Takes a mapping. Gives it as YAML, with its keys in lower case and without those that are empty.
The lists that templates read are lists, even if they were given as a single value.
*/}}
{{- define "syncer.lowerKeys" -}}
{{- $result := dict }}
{{- $spellings := dict }}
{{- range $key, $value := . }}
{{- if not (kindIs "invalid" $value) }}
{{- $lower := $key | trim | lower }}
{{- if hasKey $spellings $lower }}
{{- fail (printf "settings: %s and %s are one key; keep one" (get $spellings $lower) $key) }}
{{- end }}
{{- $_ := set $spellings $lower $key }}
{{- $isList := has $lower (list "sources" "kinds" "policies" "matchexpressions" "values") }}
{{- $_ := set $result $lower (ternary (list $value) $value (and $isList (not (kindIs "slice" $value)))) }}
{{- end }}
{{- end }}
{{- toYaml $result }}
{{- end }}

{{/*
Takes the root context, and gives the daemon's settings file. The mode and the sources are always in it,
because the daemon's own defaults would enforce, and ask for more than the RBAC grants.
*/}}
{{- define "syncer.settings" -}}
{{- $mode := (include "syncer.lowerKeys" .Values.settings | fromYaml).mode | default "" | trim | lower }}
{{- $sources := (include "syncer.sourcesAndKinds" . | fromYaml).sources }}
{{- $settings := dict "mode" ($mode | default "warn") "sources" $sources }}
{{- range $key, $value := .Values.settings }}
{{- if not (or (kindIs "invalid" $value) (has ($key | trim | lower) (list "mode" "sources"))) }}
{{- $_ := set $settings $key $value }}
{{- end }}
{{- end }}
{{- toYaml $settings }}
{{- end }}

{{/* Takes the root context. Gives the sources and kinds in force as YAML, spelt as in _rules.tpl. */}}
{{- define "syncer.sourcesAndKinds" -}}
{{- $given := include "syncer.lowerKeys" .Values.settings | fromYaml }}
{{- $result := dict }}
{{- range $key, $default := include "syncer.defaults" . | fromYaml }}
{{- $known := include (print "syncer." $key) $ | fromYaml | keys | sortAlpha }}
{{- $byLower := dict }}
{{- range $known }}
{{- $_ := set $byLower (lower .) . }}
{{- end }}
{{- $names := list }}
{{- range get $given $key | default $default }}
{{- $name := get $byLower (. | trim | lower) }}
{{- if not $name }}
{{- fail (printf "settings.%s: %s is not one of %s" $key . (join ", " $known)) }}
{{- end }}
{{- $names = append $names $name }}
{{- end }}
{{- $_ := set $result $key (uniq $names) }}
{{- end }}
{{- /* Of two sources the earlier wins, so their order counts. That of kinds does not. */}}
{{- set $result "kinds" (sortAlpha $result.kinds) | toYaml }}
{{- end }}

{{/* Takes the root context. Gives, as key=value, the label values in selectors that Helm did not read as text. */}}
{{- define "syncer.unquotedLabels" -}}
{{- $found := list }}
{{- range (include "syncer.lowerKeys" .Values.settings | fromYaml).policies }}
{{- $policy := include "syncer.lowerKeys" . | fromYaml }}
{{- range pick $policy "tenantselector" "namespaceselector" "classselector" }}
{{- $selector := include "syncer.lowerKeys" . | fromYaml }}
{{- $requirements := list }}
{{- range $key, $value := $selector.matchlabels }}
{{- $requirements = append $requirements (dict "key" $key "values" (list $value)) }}
{{- end }}
{{- range $selector.matchexpressions }}
{{- $requirements = append $requirements (include "syncer.lowerKeys" . | fromYaml) }}
{{- end }}
{{- range $each := $requirements }}
{{- range $each.values }}
{{- if not (kindIs "string" .) }}
{{- $found = append $found (printf "%v=%s" $each.key (toYaml .)) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- uniq $found | join ", " }}
{{- end }}
