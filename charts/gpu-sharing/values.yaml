runtimeClass:
  # Create the RuntimeClass `nvidia`. Set it to false where K3s or the GPU Operator owns that name.
  create: true

# Set by the playbooks, which tell from it whether the release is up to date.
stamp: ""
