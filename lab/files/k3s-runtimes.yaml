---
# K3s ships this whether or not any node has the runtime.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: nvidia
  annotations:
    objectset.rio.cattle.io/owner-gvk: k3s.cattle.io/v1, Kind=Addon
    objectset.rio.cattle.io/owner-name: runtimes
    objectset.rio.cattle.io/owner-namespace: kube-system
handler: nvidia
