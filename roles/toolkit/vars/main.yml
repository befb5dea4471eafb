---
__toolkit_host: "{{ lookup('fractional.gpu._settings', 'host') }}"
