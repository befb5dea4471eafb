---
- name: Run Helm for {{ __common_release }}
  kubernetes.core.helm:
    name: "{{ __common_release }}"
    namespace: "{{ __common_settings.namespace }}"
    context: "{{ __common_plan.context }}"
    chart_ref: "{{ role_path }}/../../charts/{{ __common_release }}"
    values: "{{ __common_plan.steps.releases.get(__common_release, {}) }}"
    state: "{{ 'present' if __common_release in __common_plan.steps.releases else 'absent' }}"
    history_max: 10
  environment: "{{ __common_plan.helm_environment }}"
  when: __common_release in __common_plan.steps.releases or __common_release in __common_plan.steps.remove_releases
