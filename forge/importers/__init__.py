"""Other agents' permission files to presets: text in, a preset and a report out."""
