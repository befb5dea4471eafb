---
# From bare hosts to shared GPUs and back. It needs the lab that dev/lab-tests starts for it.
prerun: false
ansible:
  cfg:
    defaults:
      inject_facts_as_vars: false
  executor:
    args:
      ansible_playbook: [--diff, "--inventory=${MOLECULE_PROJECT_DIRECTORY}/tests/hosts/inventory.yml"]
verifier:
  name: testinfra
  options:
    hosts: ssh://tower,ssh://rack,ssh://altra
scenario:
  test_sequence:
    # Molecule would skip the step prepare on a second lab, as it remembers the first.
    - side_effect prepare.yml
    - verify tests/refused
    - check
    - verify tests/untouched
    - converge
    - idempotence
    - verify tests/present
    - verify tests/runtime
    - side_effect
    - verify tests/untouched
