---
- name: Ask the host
  when: not __common_settings.files
  block:
    - name: Read the driver and the GPUs
      fractional.gpu.nvml_info:
      register: __common_nvml

    - name: Read the host's identity, and find what it needs
      fractional.gpu._host_info:
        settings: "{{ lookup('fractional.gpu._settings', 'host') }}"
        survey: "{{ __common_inventory.surveys and __common_prepared is not defined }}"
        examine: "{{ __common_inventory.examines }}"
      register: __common_host
