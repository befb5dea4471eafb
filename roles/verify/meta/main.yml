---
galaxy_info:
  author: The fractional.gpu authors
  description: Prove with real pods that GPUs are shared
  license: Apache-2.0
  min_ansible_version: "2.19"
