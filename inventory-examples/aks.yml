---
# AKS with its stock GPU image, which has driver and toolkit. Make the pool without --enable-managed-gpu.
all:
  vars:
    gpu_sharing_profiles:
      - name: default
        strategy: time-slicing
        replicas: 4
