apiVersion: v2
name: node-feature-discovery
description: The lab's stand-in for the Kubernetes project's chart of this name
version: 0.19.0
appVersion: v0.19.0
