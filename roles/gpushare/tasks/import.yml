---
- name: Copy the image to the host, import it into containerd and pin it
  fractional.gpu._host_image:
    add: "{{ __gpushare_plan.image }}"
    archive: "{{ hostvars.localhost.__gpushare_build.archives[__gpushare_plan.steps.import_image[inventory_hostname]] }}"
  when: inventory_hostname in __gpushare_plan.steps.import_image
