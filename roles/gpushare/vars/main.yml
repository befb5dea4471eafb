---
__gpushare_settings: "{{ lookup('fractional.gpu._settings') }}"
__gpushare_plan: "{{ hostvars.localhost.__common_plan }}"
