- id: forge-check
  name: forge check
  description: Fail on an error or a warning in Forge's presets, capabilities, profiles and policies.
  entry: forge check --strict
  language: python
  pass_filenames: false
  # A `files` pattern would miss a deletion, and an extended policy can lie anywhere.
  always_run: true
