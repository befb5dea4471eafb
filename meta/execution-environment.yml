---
# Helm and crane are in no RPM repository of AWX's base images; docs/examples/execution-environment.yml adds them.
dependencies:
  python: requirements.txt
