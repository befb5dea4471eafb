---
- name: Remove the images of ours that the host no longer needs
  fractional.gpu._host_image:
    remove: "{{ __gpushare_plan.steps.remove_images[inventory_hostname] }}"
  when: inventory_hostname in __gpushare_plan.steps.remove_images
