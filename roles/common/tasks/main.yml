---
- name: Read the cluster and make the plan
  fractional.gpu._prepare:
    verb: "{{ __common_verb }}"
    settings: "{{ __common_settings }}"
    discovered: "{{ __common_discovered | default(false) }}"
    controller: "{{ lookup('fractional.gpu._controller') }}"
  register: __common_plan

- name: Show the plan
  ansible.builtin.debug:
    msg: "{{ __common_plan.table }}"

- name: Stop on the plan's errors
  ansible.builtin.fail:
    msg: "{{ __common_plan.refusal }}"
  when: __common_plan.refusal is defined
