---
__verify_settings: "{{ lookup('fractional.gpu._settings') }}"
__verify_passing: "{{ ['shared', 'unproven'] if __verify_plan is defined else ['shared'] }}"
