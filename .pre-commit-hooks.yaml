# docs/ci.md says how to use this hook.
- id: lazaret-check
  name: lazaret check
  description: Refuse PDFs that have active content, are damaged, or do not render. Needs lazaret on PATH.
  language: system
  # Without the dashes, a file called --exclude=*.pdf would switch the check off.
  entry: lazaret check --
  files: (?i)\.pdf$
  # By default, pre-commit would skip symbolic links.
  types: []
  types_or: [file, symlink]
  # lazaret uses all cores by itself.
  require_serial: true
