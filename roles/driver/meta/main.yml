---
galaxy_info:
  author: The fractional.gpu authors
  description: Install NVIDIA's driver, or keep the one that works
  license: Apache-2.0
  min_ansible_version: "2.19"
