---
# The lab provides the hosts: lab/ctl exec -- molecule test
prerun: false
ansible:
  cfg:
    defaults:
      inject_facts_as_vars: false
  executor:
    args:
      ansible_playbook: [--diff, "--inventory=${MOLECULE_PROJECT_DIRECTORY}/inventory-examples/lab.yml"]
verifier:
  name: testinfra
  options:
    hosts: ssh://tower,ssh://rack,ssh://pi
scenario:
  test_sequence:
    - check
    - verify tests/absent
    - converge
    - idempotence
    - verify tests/present
    - side_effect
    - verify tests/absent
