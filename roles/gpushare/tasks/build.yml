---
- name: Download the base image and the wheels, and build the gpushare image
  fractional.gpu._build_image:
    architectures: "{{ __gpushare_plan.steps.import_image.values() | unique }}"
    push: "{{ __gpushare_settings.image_push }}"
    registry: "{{ __gpushare_settings.registry }}"
  register: __gpushare_build
  when: __gpushare_plan.steps.import_image | length > 0 or __gpushare_plan.steps.push_image
