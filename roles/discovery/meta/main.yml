---
galaxy_info:
  author: The fractional.gpu authors
  description: Run NFD and gpu-feature-discovery
  license: Apache-2.0
  min_ansible_version: "2.19"
