{{- $name := print (include "standin.prefix" .) "-worker" }}
{{- include "standin.config" (dict "root" . "role" "worker") }}
{{- include "standin.account" (dict "root" . "name" $name "kind" "Role" "rules" (list
      "{apiGroups: [''], resources: [pods], verbs: [get]}"
      "{apiGroups: [nfd.k8s-sigs.io], resources: [nodefeatures], verbs: [get, create, update]}")) }}
{{- include "standin.workload" (dict "root" . "kind" "DaemonSet" "role" "worker" "account" $name
      "command" "nfd-worker" "values" .Values.worker
      "annotations" (toJson .Values.worker.daemonsetAnnotations | trimAll "{}")) }}
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          volumeMounts:
            - {name: host-sys, mountPath: /host-sys, readOnly: true}
            - {name: host-os-release, mountPath: /host-etc/os-release, readOnly: true}
            - {name: config, mountPath: /etc/kubernetes/node-feature-discovery, readOnly: true}
      volumes:
        - {name: host-sys, hostPath: {path: /sys}}
        - {name: host-os-release, hostPath: {path: /etc/os-release}}
        - {name: config, configMap: {name: {{ $name }}-conf}}
