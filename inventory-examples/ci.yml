---
# A pipeline with a kubeconfig and no SSH. The nodes already have driver, toolkit and a CDI spec.
all:
  vars:
    gpu_sharing_image_push: registry.example.com/ci/gpushare
    gpu_sharing_verify_junit: reports/gpu-sharing.xml
    gpu_sharing_profiles:
      - name: default
        strategy: gpushare
