---
# A K3s box with one card, and a Raspberry Pi beside it. The image is built here and imported over SSH.
all:
  vars:
    gpu_sharing_profiles:
      - name: default
        strategy: gpushare # Pods ask for GiB: fractional.gpu/gpu-mem: 4
  children:
    gpu_nodes:
      hosts:
        tower: {ansible_host: 192.0.2.10, ansible_user: admin}
