---
galaxy_info:
  author: The fractional.gpu authors
  description: Install the gpu-sharing chart, and label each GPU node with its profile
  license: Apache-2.0
  min_ansible_version: "2.19"
