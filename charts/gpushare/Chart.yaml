apiVersion: v2
name: gpushare
description: A device plugin that sells NVIDIA GPU memory to pods in slices
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
