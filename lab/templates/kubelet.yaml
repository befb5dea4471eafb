apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  x509:
    clientCAFile: /etc/kubernetes/ca.crt
cgroupDriver: $cgroup_driver
clusterDomain: cluster.local
clusterDNS: [$dns]
nodeStatusUpdateFrequency: $status_period
# The rest is there because the node shares the machine's kernel, swap and disk.
protectKernelDefaults: true
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: 20000
imageGCHighThresholdPercent: 100
evictionHard:
  memory.available: 100Mi
  nodefs.available: 0%
  nodefs.inodesFree: 0%
  imagefs.available: 0%
  imagefs.inodesFree: 0%
