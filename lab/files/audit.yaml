# Only the requests of the account in docs/examples/installer-rights.yaml, so that tests see what it was refused.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
  - level: Metadata
    users: ["system:serviceaccount:kube-system:fractional-gpu-installer"]
