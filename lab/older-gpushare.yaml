# A stand-in for an older gpushare, with the names of UCloud's. It serves the nodes labelled nodeShareGPU=true.
apiVersion: v1
kind: ServiceAccount
metadata: {name: uk8s-device-plugin, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: uk8s-device-plugin}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: uk8s-device-plugin}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: uk8s-device-plugin}
subjects:
  - {kind: ServiceAccount, name: uk8s-device-plugin, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: uk8s-device-plugin-ds, namespace: kube-system}
spec:
  selector:
    matchLabels: {name: uk8s-device-plugin-ds}
  template:
    metadata:
      labels: {name: uk8s-device-plugin-ds}
    spec:
      serviceAccountName: uk8s-device-plugin
      nodeSelector: {nodeShareGPU: "true"}
      # The original counts on NVIDIA's runtime being the default, which it is not in the lab.
      runtimeClassName: nvidia
      containers:
        - name: gpushare
          image: lab.invalid/older-gpushare:1
          command: [gpushare-device-plugin-v2, --memory-unit=GiB]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          volumeMounts:
            - {name: device-plugin, mountPath: /var/lib/kubelet/device-plugins}
      volumes:
        - name: device-plugin
          hostPath: {path: /var/lib/kubelet/device-plugins}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: gpushare-scheduler, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: uk8s-gpushare-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects:
  - {kind: ServiceAccount, name: gpushare-scheduler, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: uk8s-gpushare-scheduler-volumes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects:
  - {kind: ServiceAccount, name: gpushare-scheduler, namespace: kube-system}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: gpushare-scheduler, namespace: kube-system}
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection: {leaderElect: false}
    profiles:
      - schedulerName: gpushare-scheduler
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gpushare-scheduler, namespace: kube-system}
spec:
  selector:
    matchLabels: {app: gpushare-scheduler}
  template:
    metadata:
      labels: {app: gpushare-scheduler}
    spec:
      serviceAccountName: gpushare-scheduler
      containers:
        - name: kube-scheduler
          image: registry.k8s.io/kube-scheduler:v1.34.3
          command: [kube-scheduler, --config=/etc/scheduler/config.yaml, --secure-port=0]
          securityContext: {runAsUser: 65534, readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: config, mountPath: /etc/scheduler}
      volumes:
        - name: config
          configMap: {name: gpushare-scheduler}
