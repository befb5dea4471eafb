# The names and defaults are upstream's. Any other value is ignored.
config: {name: "", map: {}, default: "", fallbackStrategies: [named, single]}
devicePlugin: {enabled: true}
gfd: {enabled: false}
nfd: {}
mps: {root: /run/nvidia/mps, enableHostPID: true}

migStrategy: null
failOnInitError: null
deviceListStrategy: null
deviceIDStrategy: null
nvidiaDriverRoot: null

nameOverride: ""
fullnameOverride: ""
allowDefaultNamespace: false
image: {repository: nvcr.io/nvidia/k8s-device-plugin, tag: "", pullPolicy: IfNotPresent}
imagePullSecrets: []
podAnnotations: {}
updateStrategy: {type: RollingUpdate}
resources: {}
runtimeClassName: null
priorityClassName: system-node-critical
nodeSelector: {}
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: feature.node.kubernetes.io/pci-10de.present, operator: In, values: ["true"]}]
        - matchExpressions: [{key: feature.node.kubernetes.io/cpu-model.vendor_id, operator: In, values: [NVIDIA]}]
        - matchExpressions: [{key: nvidia.com/gpu.present, operator: In, values: ["true"]}]
