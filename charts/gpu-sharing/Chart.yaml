apiVersion: v2
name: gpu-sharing
description: What every way of sharing NVIDIA GPUs needs in a cluster, a RuntimeClass and a quota
type: application
version: 0.1.0
