# The names and defaults are upstream's. Any other value is ignored.
nfd: {enabled: true}
cdi: {enabled: true}
mig: {strategy: single}
hostPaths: {rootFS: /, driverInstallDir: /run/nvidia/driver}
daemonsets:
  labels: {}
  annotations: {}
  priorityClassName: system-node-critical
  tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
  updateStrategy: RollingUpdate
  rollingUpdate: {maxUnavailable: "1"}

operator:
  repository: nvcr.io/nvidia
  image: gpu-operator
  imagePullPolicy: IfNotPresent
  imagePullSecrets: []
  priorityClassName: system-node-critical
  runtimeClass: nvidia
  annotations: {}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Equal, value: "", effect: NoSchedule}]
validator: {repository: nvcr.io/nvidia, image: gpu-operator}
driver: {enabled: true, repository: nvcr.io/nvidia, image: driver, version: 595.91.07}
toolkit:
  enabled: true
  repository: nvcr.io/nvidia/k8s
  image: container-toolkit
  version: v1.20.0
  installDir: /usr/local/nvidia
devicePlugin:
  enabled: true
  repository: nvcr.io/nvidia
  image: k8s-device-plugin
  version: v0.20.0
  config: {create: false, name: "", default: "", data: {}}
gfd: {enabled: true, repository: nvcr.io/nvidia, image: k8s-device-plugin, version: v0.20.0}
migManager:
  enabled: true
  repository: nvcr.io/nvidia/cloud-native
  image: k8s-mig-manager
  version: v0.15.0
  config: {default: all-disabled}
dcgm: {enabled: false}
dcgmExporter: {enabled: true}
nodeStatusExporter: {enabled: false}

node-feature-discovery:
  priorityClassName: system-node-critical
  worker:
    tolerations:
      - {key: node-role.kubernetes.io/control-plane, operator: Equal, value: "", effect: NoSchedule}
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    config:
      sources:
        pci: {deviceClassWhitelist: ["02", "0200", "0207", "0300", "0302"], deviceLabelFields: [vendor]}
  master:
    config: {extraLabelNs: [nvidia.com]}
