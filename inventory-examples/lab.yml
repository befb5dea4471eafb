---
# The nodes of `lab/ctl up`. Run it with: lab/ctl exec -- ansible-playbook fractional.gpu.install -i inventory-examples/lab.yml
all:
  vars:
    ansible_user: root
    ansible_python_interpreter: /usr/bin/python3
    gpu_sharing_profiles:
      - name: default
        strategy: gpushare
  children:
    gpu_nodes:
      hosts:
        tower:
        rack:
        pi: # It has no GPU, and is skipped.
