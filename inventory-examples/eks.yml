---
# EKS with the Amazon Linux 2023 NVIDIA image, which has driver and toolkit.
# eksctl adds a plugin of its own unless it is given --install-nvidia-plugin=false.
all:
  vars:
    gpu_sharing_profiles:
      - name: inference
        match: {labels: {eks.amazonaws.com/nodegroup: inference}}
        strategy: mps
        replicas: 4
      - name: default
        strategy: time-slicing
        replicas: 2
