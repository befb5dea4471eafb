---
__verify_settings: "{{ lookup('fractional.gpu._settings') }}"
__verify_failing: "{{ ['failed'] if __verify_plan is defined else ['failed', 'unproven'] }}"
