---
- name: Wait until kubelet offers what the plan says on each node
  fractional.gpu._settle:
    kubeconfig: "{{ __gpushare_settings.kubeconfig }}"
    context: "{{ __gpushare_plan.context }}"
    namespace: "{{ __gpushare_settings.namespace }}"
    goals: "{{ __gpushare_plan.steps.goals }}"
    timeout: "{{ __gpushare_settings.timeout }}"
  when: __gpushare_plan.steps.goals | length > 0
