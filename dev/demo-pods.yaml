---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: demo
spec:
  replicas: 3
  selector:
    matchLabels: {app: demo}
  template:
    metadata:
      labels: {app: demo}
    spec:
      nodeSelector: {kubernetes.io/hostname: tower}
      containers:
        - name: hold
          image: lab.invalid/workload:1
          command: [hold, "2500"]
          resources:
            limits: {fractional.gpu/gpu-mem: 3}
