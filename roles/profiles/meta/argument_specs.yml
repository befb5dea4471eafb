---
argument_specs:
  main:
    short_description: Label each GPU node with its profile, and install the gpu-sharing chart
    description: Runs on the controller, after the plan. tasks_from remove undoes it.
    options:
      gpu_sharing_profiles:
        description: How GPUs are shared. A node takes the first profile that matches. Required by plan and install.
        type: list
        elements: dict
      gpu_sharing_kubeconfig:
        description: The cluster's kubeconfig. The default is KUBECONFIG, then ~/.kube/config.
        type: path
      gpu_sharing_context:
        description: The context in the kubeconfig. The default is its current one.
        type: str
      gpu_sharing_namespace:
        description: The namespace of our pods.
        type: str
        default: gpu-sharing
      gpu_sharing_timeout:
        description: The seconds that one wait may last.
        type: int
        default: 300
