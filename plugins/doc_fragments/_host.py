class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  settings:
    description: The host's gpu_sharing variables, from the _settings lookup.
    type: dict
    required: true
"""
