---
# Helm and crane are in no RPM repository of AWX's base images; docs/examples/execution-environment.yml adds them.
version: 1
dependencies:
  python: requirements.txt
