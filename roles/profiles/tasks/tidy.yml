---
- name: Drop the labels and undo records that are no longer needed
  fractional.gpu._mark:
    kubeconfig: "{{ __profiles_settings.kubeconfig }}"
    context: "{{ __profiles_plan.context }}"
    marks: "{{ __profiles_plan.steps.marks_last }}"
  when: __profiles_plan.steps.marks_last | length > 0
