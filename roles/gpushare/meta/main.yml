---
galaxy_info:
  author: The fractional.gpu authors
  description: Build, deliver and run the gpushare device plugin
  license: Apache-2.0
  min_ansible_version: "2.19"
