---
- name: Label the namespace and the nodes
  ansible.builtin.import_tasks: label.yml

- name: Install the RuntimeClass and the quota
  ansible.builtin.import_role:
    name: fractional.gpu.common
    tasks_from: release
  vars:
    __common_release: gpu-sharing
