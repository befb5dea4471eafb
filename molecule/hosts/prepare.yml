---
- name: Give the hosts a past
  hosts: tower:rack:altra
  gather_facts: false
  tasks:
    - name: Free the cards that are to need no reboot
      ansible.builtin.command: modprobe -r nouveau
      changed_when: true
      when: inventory_hostname != 'rack'

    - name: Leave an entry for NVIDIA's repository whose key has gone
      ansible.builtin.copy:
        dest: /etc/apt/sources.list.d/libnvidia-container.list
        content: "deb [signed-by=/usr/share/keyrings/gone.gpg] https://nvidia.github.io/libnvidia-container/stable/deb/$(ARCH) /\n"
        mode: "0640"
      when: inventory_hostname == 'rack'

    - name: Note the state to come back to
      ansible.builtin.script: state.sh /root/state.before
      changed_when: true

- name: Give the nodes pods
  hosts: localhost
  gather_facts: false
  vars_files: [../../playbooks/vars/controller.yml]
  tasks:
    - name: Run a pod on each bare node
      kubernetes.core.k8s:
        namespace: default
        wait: true
        wait_sleep: 1
        definition:
          apiVersion: apps/v1
          kind: StatefulSet
          metadata: {name: "on-{{ item }}"}
          spec:
            selector: {matchLabels: {app: "on-{{ item }}"}}
            template:
              metadata: {labels: {app: "on-{{ item }}"}}
              spec:
                nodeSelector: {kubernetes.io/hostname: "{{ item }}"}
                containers: [{name: main, image: "registry.k8s.io/pause:3.10"}]
      loop: [tower, rack, altra]
