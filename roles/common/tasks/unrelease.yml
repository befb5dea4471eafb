---
- name: Remove the Helm release {{ __common_release }}
  kubernetes.core.helm:
    name: "{{ item }}"
    namespace: "{{ __common_settings.namespace }}"
    context: "{{ __common_plan.context }}"
    state: absent
  environment: "{{ __common_plan.helm_environment }}"
  loop: "{{ __common_plan.steps.remove_releases | select('match', __common_release) }}"
