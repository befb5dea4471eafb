---
galaxy_info:
  author: The fractional.gpu authors
  description: Install NVIDIA's container toolkit and its CDI specification, and give them to containerd
  license: Apache-2.0
  min_ansible_version: "2.19"
