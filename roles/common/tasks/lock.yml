---
- name: Lock the cluster against a second run # noqa: run-once[task]
  fractional.gpu._lock:
    verb: "{{ __common_verb }}"
  register: __common_lock
  run_once: true
