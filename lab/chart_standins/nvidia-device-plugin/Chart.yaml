apiVersion: v2
name: nvidia-device-plugin
description: The lab's stand-in for NVIDIA's chart of this name
version: 0.20.0
appVersion: 0.20.0
