- id: ptx-lint
  name: ptx-lint
  description: Find races, bad addresses and other faults in PTX.
  entry: ptx-lint
  language: system
  files: \.ptx$
  # It checks its files in parallel itself.
  require_serial: true
