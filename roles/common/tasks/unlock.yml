---
# A run that ends before this is unlocked as it ends.
- name: Unlock the cluster
  fractional.gpu._lock:
