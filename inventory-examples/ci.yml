---
# A pipeline with a kubeconfig and no SSH. The nodes already have driver and toolkit.
all:
  vars:
    gpu_sharing_verify_junit: reports/gpu-sharing.xml
    gpu_sharing_profiles:
      - name: default
        strategy: time-slicing
        replicas: 4
