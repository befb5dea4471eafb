---
__operator_settings: "{{ lookup('fractional.gpu._settings') }}"
__operator_plan: >-
  {{ hostvars.localhost.__common_plan
     | default(undef('This role carries out a plan: run it through the playbook fractional.gpu.install')) }}
