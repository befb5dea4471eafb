---
# A cluster whose GPU Operator is already there. It is adopted, and its driver is left alone. No SSH is needed.
all:
  vars:
    gpu_sharing_mig_strategy: mixed # Pods ask for nvidia.com/mig-1g.10gb and the like.
    gpu_sharing_profiles:
      - name: a100
        match: {product: "*A100*"}
        strategy: mig
        layout: all-balanced
      - name: trial # The other T4 nodes stay as they are.
        match: {nodes: [t4-01]}
        strategy: time-slicing
        replicas: 4
