apiVersion: v2
name: gpu-operator
description: The lab's stand-in for NVIDIA's chart of this name
version: v26.7.0
appVersion: v26.7.0
dependencies:
  # lab/charts.py copies the NFD stand-in here.
  - {name: node-feature-discovery, version: 0.19.0, condition: nfd.enabled}
