---
# Proves with real pods that the GPUs are shared. It needs only a kubeconfig.
- name: Check the inventory
  hosts: localhost:all
  gather_facts: false
  tags: [always]
  vars_files: [vars/controller.yml]
  vars:
    __common_verb: verify
  tasks:
    - name: Check the inventory
      ansible.builtin.import_role:
        name: fractional.gpu.common
        tasks_from: inventory

- name: Prove that the GPUs are shared
  hosts: localhost
  gather_facts: false
  vars_files: [vars/controller.yml]
  tasks:
    - name: Run the proof
      ansible.builtin.import_role:
        name: fractional.gpu.verify
