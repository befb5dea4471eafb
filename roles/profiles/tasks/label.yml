---
- name: Label the nodes
  fractional.gpu._mark:
    kubeconfig: "{{ __profiles_settings.kubeconfig }}"
    context: "{{ __profiles_plan.context }}"
    marks: "{{ __profiles_plan.steps.marks_first }}"
  when: __profiles_plan.steps.marks_first | length > 0
