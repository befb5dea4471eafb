# The agent's image. Required: build it with `gpushare image`, which prints the name.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# gpu_sharing_profiles without the node `match`. A node takes the one that its label fractional.gpu/profile names.
profiles:
  - name: default
    strategy: gpushare

# The class whose handler is NVIDIA's runtime. It gives the agent the GPUs and NVML; workloads need none.
runtimeClassName: nvidia
priorityClassName: system-node-critical
# Narrows the labelled nodes further, such as to those that hold an imported image.
nodeSelector: {}
# A node's label says that it needs the agent, whatever its taints.
tolerations:
  - operator: Exists
resources:
  requests: {cpu: 10m, memory: 64Mi}
  limits: {memory: 512Mi}

hostPaths:
  devicePlugins: /var/lib/kubelet/device-plugins
  # Read to learn which cards the runtime can give to a container.
  cdiStatic: /etc/cdi
  cdiDynamic: /var/run/cdi

# Set by the playbooks, which tell from it whether the release is up to date.
stamp: ""
