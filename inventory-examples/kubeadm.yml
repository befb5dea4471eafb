---
# kubeadm with several kinds of card, behind a mirror. Nodes that no profile matches are left alone.
all:
  vars:
    gpu_sharing_context: production
    gpu_sharing_registry: mirror.example.com
    gpu_sharing_image_push: registry.example.com/platform/gpushare
    gpu_sharing_taint: true
    gpu_sharing_profiles:
      - name: inference
        match: {product: "*T4*"}
        strategy: mps
        replicas: 4
      - name: training
        match: {product: "*A100*"}
        strategy: exclusive
      - name: notebooks
        match: {labels: {example.com/pool: notebooks}}
        strategy: gpushare
        unit: 1Gi
  children:
    gpu_nodes:
      hosts:
        gpu[01:04].example.com:
