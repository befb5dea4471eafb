{{- $prefix := include "standin.prefix" . }}
{{- $nodes := "{apiGroups: [''], resources: [nodes], verbs: [get, list, patch]}" }}
{{- $features := "{apiGroups: [nfd.k8s-sigs.io], resources: [nodefeatures], verbs: [list, watch]}" }}
{{- include "standin.config" (dict "root" . "role" "master") }}
{{- include "standin.account" (dict "root" . "name" $prefix "rules" (list $nodes $features)) }}
{{- include "standin.workload" (dict "root" . "kind" "Deployment" "role" "master" "account" $prefix
      "command" "nfd-master" "values" .Values.master) }}

{{- if .Values.gc.enable }}
{{- include "standin.account" (dict "root" . "name" (print $prefix "-gc") "rules" list) }}
{{- include "standin.workload" (dict "root" . "kind" "Deployment" "role" "gc" "account" (print $prefix "-gc")
      "command" "nfd-gc" "values" .Values.gc) }}
{{- end }}

{{- if .Values.postDeleteCleanup }}
{{- $hook := "helm.sh/hook: post-delete, helm.sh/hook-delete-policy: 'before-hook-creation,hook-succeeded'" }}
{{- include "standin.account" (dict "root" . "name" (print $prefix "-prune") "rules" (list $nodes) "annotations" $hook) }}
{{- include "standin.workload" (dict "root" . "kind" "Job" "role" "prune" "account" (print $prefix "-prune")
      "command" "nfd-master, -prune" "values" .Values.master "annotations" $hook) }}
{{- end }}
