{{- $prefix := include "standin.prefix" . }}
{{- $labels := include "standin.labels" . }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $prefix }}-service-account, namespace: {{ .Release.Namespace }}, labels: { {{ $labels }} }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $prefix }}-role, labels: { {{ $labels }} }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  {{- if .Values.gfd.enabled }}
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [nfd.k8s-sigs.io], resources: [nodefeatures], verbs: [get, list, watch, create, update]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $prefix }}-role-binding, labels: { {{ $labels }} }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $prefix }}-role}
subjects: [{kind: ServiceAccount, name: {{ $prefix }}-service-account, namespace: {{ .Release.Namespace }}}]
