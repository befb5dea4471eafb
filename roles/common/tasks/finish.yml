---
- name: Fail for the GPU hosts that could not be shared
  ansible.builtin.fail:
    msg: "{{ __common_plan.unfinished }}"
  when: __common_plan.unfinished is not none
