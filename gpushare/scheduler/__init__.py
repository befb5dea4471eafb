"""The extender that makes the stock kube-scheduler see single cards, and the webhook that routes pods to it."""
