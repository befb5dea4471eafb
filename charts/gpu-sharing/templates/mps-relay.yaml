{{- if .Values.mpsRelay.enabled }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-mps-relay
  namespace: {{ .Release.Namespace }}
  labels: {{- include "gpu-sharing.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: &labels
      app.kubernetes.io/instance: {{ .Release.Name }}
      app.kubernetes.io/component: mps-relay
  template:
    metadata:
      labels: *labels
    spec:
      # The daemon and its sidecar are in the host's process namespace.
      hostPID: true
      nodeSelector: {{- toYaml .Values.mpsRelay.nodeSelector | nindent 8 }}
      tolerations: [{operator: Exists}]
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      containers:
        - name: relay
          image: {{ quote .Values.image }}
          command: [python3, -c, {{ .Files.Get "files/mps_relay.py" | quote }}]
          resources:
            requests: {cpu: 1m, memory: 16Mi}
            limits: {memory: 64Mi}
          # Root may signal root without a capability, but AppArmor and SELinux would keep it from a privileged pod.
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
{{- end }}
