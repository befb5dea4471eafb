---
# The lab has no cluster DNS. With no endpoints behind this address a lookup fails at once,
# and kubelet does not warn on every pod, as it would with no address.
apiVersion: v1
kind: Service
metadata:
  name: kube-dns
  namespace: kube-system
spec:
  clusterIP: $address
  ports:
    - {name: dns, port: 53, protocol: UDP}
    - {name: dns-tcp, port: 53, protocol: TCP}
