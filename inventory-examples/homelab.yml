---
# A K3s box with one card. Raspberry Pis and other nodes without a GPU need not be listed.
all:
  vars:
    gpu_sharing_profiles:
      - name: default
        strategy: time-slicing # Four pods can each ask for nvidia.com/gpu: 1.
        replicas: 4
  children:
    gpu_nodes:
      hosts:
        tower: {ansible_host: 192.0.2.10, ansible_user: admin}
