---
galaxy_info:
  author: The fractional.gpu authors
  description: Label each GPU node with its profile, and install the gpu-sharing chart
  license: Apache-2.0
  min_ansible_version: "2.19"
