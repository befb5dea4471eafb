---
__profiles_settings: "{{ lookup('fractional.gpu._settings') }}"
__profiles_plan: "{{ hostvars.localhost.__common_plan }}"
