---
# Shows what install would do, and changes nothing.
- name: Check the inventory
  hosts: localhost:all
  gather_facts: false
  tags: [always]
  vars_files: [vars/controller.yml]
  vars:
    __common_verb: plan
  tasks:
    - name: Check the inventory
      ansible.builtin.import_role:
        name: fractional.gpu.common
        tasks_from: inventory

- name: Observe the GPU hosts
  hosts: "{{ 'gpu_nodes' if 'gpu_nodes' in groups else '!all' }}"
  gather_facts: false
  become: true
  tasks:
    - name: Observe the host
      ansible.builtin.import_role:
        name: fractional.gpu.common
        tasks_from: hosts

- name: Plan
  hosts: localhost
  gather_facts: false
  vars_files: [vars/controller.yml]
  vars:
    __common_verb: plan
  tasks:
    - name: Make the plan
      ansible.builtin.import_role:
        name: fractional.gpu.common
        rolespec_validate: false
