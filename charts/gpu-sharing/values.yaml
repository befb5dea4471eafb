# gpu_sharing_profiles without the node `match`. Each becomes a key of the ConfigMap RELEASE-plugin-config,
# which a node chooses with the label nvidia.com/device-plugin.config.
profiles: []
# The profile of nodes without that label, kept under the key `_default`. With none, they are not shared.
defaultProfile: ""

runtimeClass:
  # Create the RuntimeClass `nvidia`. Set it to false where K3s or the GPU Operator owns that name.
  create: true

# What `helm test` runs.
test:
  resource: nvidia.com/gpu
  # One more than the node has cards, so that two must meet on one. Each takes a slot.
  probes: 2
  nodeSelector: {}
  # `nvidia`, where the plugin does not use CDI.
  runtimeClassName: ""
  image: docker.io/library/python:3.13.14-slim-trixie

# Set by the playbooks, which tell from it whether the release is up to date.
stamp: ""
