---
# Inventories often set these for the group all, which takes in localhost. Work on the cluster
# must still run on this machine, as this user, with the Python that has Ansible's libraries.
ansible_connection: local
ansible_become: false
ansible_python_interpreter: "{{ ansible_playbook_python }}"
