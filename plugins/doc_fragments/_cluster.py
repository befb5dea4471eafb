class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  kubeconfig:
    description:
      - The cluster's kubeconfig.
      - The default is E(KUBECONFIG), then C(~/.kube/config), then the service account of the pod that Ansible runs in.
    type: path
  context:
    description: The context in the kubeconfig. The default is its current one.
    type: str
requirements:
  - The Python library kubernetes
"""
