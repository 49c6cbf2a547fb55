{{/* The daemon ignores letter case, surrounding spaces and empty keys, so the chart must too. */}}

{{/* Takes a mapping. Gives it as YAML, with its keys in lower case and without those that are empty. */}}
{{- define "syncer.lowerKeys" -}}
{{- $result := dict }}
{{- range $key, $value := . }}
{{- if not (kindIs "invalid" $value) }}
{{- $_ := set $result ($key | trim | lower) $value }}
{{- end }}
{{- end }}
{{- toYaml $result }}
{{- end }}

{{/*
Takes the root context, and gives the daemon's settings file.
Helm sets the chart's `mode: warn` beside a user's `Mode`, and the daemon refuses a key that is given twice.
*/}}
{{- define "syncer.settings" -}}
{{- $given := .Values.settings }}
{{- if kindIs "invalid" $given }}
{{- $given = dict "mode" "warn" }}
{{- end }}
{{- $settings := deepCopy $given }}
{{- $spellings := dict }}
{{- range $key, $value := $given }}
{{- $lower := $key | trim | lower }}
{{- if not (and (eq $key "mode") (eq (toString $value) "warn")) }}
{{- if hasKey $spellings $lower }}
{{- fail (printf "settings: %s and %s are one key; keep one" (get $spellings $lower) $key) }}
{{- end }}
{{- $_ := set $spellings $lower $key }}
{{- if eq $lower "mode" }}
{{- $_ := set (unset $settings $key) "mode" $value }}
{{- end }}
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
