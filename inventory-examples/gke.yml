---
# GKE Standard, with COS or Ubuntu. Make the GPU pool so that Google's plugin leaves its cards to NVIDIA's:
#   gcloud container node-pools create shared --cluster CLUSTER --machine-type g2-standard-8 \
#     --accelerator type=nvidia-l4,count=1,gpu-driver-version=disabled \
#     --node-labels gke-no-default-nvidia-gpu-device-plugin=true
all:
  vars:
    gpu_sharing_stack: operator # GKE's nodes have no container toolkit.
    gpu_sharing_timeout: 900 # The first run waits for the driver.
    gpu_sharing_profiles:
      - name: shared
        match: {labels: {cloud.google.com/gke-nodepool: shared}}
        strategy: time-slicing
        replicas: 4
