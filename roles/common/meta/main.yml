---
galaxy_info:
  author: The fractional.gpu authors
  description: Check the inventory, observe the hosts and make the plan
  license: Apache-2.0
  min_ansible_version: "2.19"
