"""Real Kubernetes with simulated GPUs; see docs/lab.md."""
