---
- name: Run one role on its own
  hosts: gpu_nodes
  gather_facts: false
  tasks:
    - name: Run the role
      ansible.builtin.include_role:
        name: fractional.gpu.{{ role }}
        tasks_from: "{{ tasks | default('main') }}"
