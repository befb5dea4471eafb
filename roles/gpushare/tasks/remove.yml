---
- name: Remove the device plugin
  ansible.builtin.import_role:
    name: fractional.gpu.common
    tasks_from: release
  vars:
    __common_release: gpushare

- name: Wait for the nodes
  ansible.builtin.import_tasks: settle.yml
