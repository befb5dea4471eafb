---
- name: Note which hosts were to be prepared
  ansible.builtin.set_fact:
    __common_prepared_hosts: "{{ __common_plan.hosts | list }}"

- name: Make the plan
  ansible.builtin.import_tasks: main.yml
