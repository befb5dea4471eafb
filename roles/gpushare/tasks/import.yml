---
- name: Deliver the image
  when: inventory_hostname in __gpushare_plan.steps.import_image
  block:
    - name: Make a private folder for the archive
      ansible.builtin.tempfile:
        state: directory
        path: /var/tmp
        prefix: gpushare-
      register: __gpushare_folder
      changed_when: false

    - name: Copy the archive to the host
      ansible.builtin.copy:
        src: "{{ hostvars.localhost.__gpushare_build.archives[__gpushare_plan.steps.import_image[inventory_hostname]] }}"
        dest: "{{ __gpushare_folder.path }}/image.tar"
        mode: "0600"
        decrypt: false
      diff: false
      changed_when: false
      when: __gpushare_folder.path is defined

    - name: Import the image into containerd and pin it
      fractional.gpu._host_image:
        add: "{{ __gpushare_plan.image }}"
        archive: "{{ __gpushare_folder.path | default('') }}/image.tar"
  always:
    - name: Remove the archive
      ansible.builtin.file:
        path: "{{ __gpushare_folder.path }}"
        state: absent
      diff: false
      changed_when: false
      when: __gpushare_folder.path is defined
