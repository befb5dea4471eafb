{{/* The rules between fields, which a schema cannot say in a sentence. */}}
{{- define "gpushare.validate" -}}
{{- if and (include "gpushare.enforces" (list . "evict")) (not (include "gpushare.hasScheduler" .)) }}
  {{- fail "enforce: evict needs scheduler.enabled, as the agent itself may touch no pod; or use kill" }}
{{- end }}
{{- if not (or .Values.profiles (.Values.monitor).enabled) }}
  {{- fail "profiles is empty and monitor.enabled is false, so nothing would run" }}
{{- end }}
{{- $names := dict }}
{{- $meanings := dict }}
{{- range $profile := .Values.profiles }}
  {{- if hasKey $names $profile.name }}
    {{- fail (printf "profile %s: this name is used twice" $profile.name) }}
  {{- end }}
  {{- $_ := set $names $profile.name true }}
  {{- if eq $profile.strategy "gpushare" }}
    {{- range $key := list "replicas" "rename" "layout" }}
      {{- if hasKey $profile $key }}
        {{- fail (printf "profile %s: %s has no meaning with strategy gpushare; use unit or shares" $profile.name $key) }}
      {{- end }}
    {{- end }}
    {{- range $entry := prepend ($profile.gpus | default list) $profile }}
      {{- if and $entry.unit $entry.shares }}
        {{- fail (printf "profile %s: unit and shares exclude each other" $profile.name) }}
      {{- end }}
      {{- $size := ternary $entry $profile (or (hasKey $entry "unit") (hasKey $entry "shares")) }}
      {{- $meaning := "shares" }}
      {{- if not $size.shares }}
        {{- $unit := $size.unit | default "1Gi" }}
        {{- $mib := mul (regexFind "^[0-9]+" $unit | atoi) (ternary 1024 1 (hasSuffix "Gi" $unit)) }}
        {{- if lt $mib 256 }}
          {{- fail (printf "profile %s: unit %s is too fine for kubelet's device list; the finest is 256Mi" $profile.name $unit) }}
        {{- end }}
        {{- $meaning = printf "unit %dMi" $mib }}
      {{- end }}
      {{- $resource := $entry.resource | default $profile.resource | default "fractional.gpu/gpu-mem" }}
      {{- if ne (get $meanings $resource | default $meaning) $meaning }}
        {{- fail (printf "profile %s: %s is sold by %s here and by %s elsewhere; a resource has one unit" $profile.name $resource $meaning (get $meanings $resource)) }}
      {{- end }}
      {{- $_ := set $meanings $resource $meaning }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
