---
- name: Bring the driver into working order
  ansible.builtin.include_role:
    name: fractional.gpu.driver
  when: hostvars.localhost.__common_plan.hosts[inventory_hostname].roles.driver | default([]) | length > 0

- name: Give the runtime the toolkit
  ansible.builtin.include_role:
    name: fractional.gpu.toolkit
  when: "'toolkit' in hostvars.localhost.__common_plan.hosts[inventory_hostname].roles"

- name: Note that the host is prepared
  ansible.builtin.set_fact:
    __common_prepared: true

- name: Observe the host again
  ansible.builtin.import_tasks: hosts.yml
