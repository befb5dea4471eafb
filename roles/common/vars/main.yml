---
__common_settings: "{{ lookup('fractional.gpu._settings') }}"
