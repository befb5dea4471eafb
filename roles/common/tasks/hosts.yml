---
- name: Ask the host
  when: not __common_settings.files
  block:
    - name: Read the driver and the GPUs
      fractional.gpu.nvml_info:
      register: __common_nvml

    - name: Read the host's identity and images
      fractional.gpu._host_info:
      register: __common_host
