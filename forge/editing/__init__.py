"""Changing a person's files without damaging them.

`splice.Source` changes one value in a YAML or JSON text and keeps the other lines, comments included. It parses the
result, and refuses the edit unless the data is exactly what was intended. `draft.Draft` holds a file's unsaved text.
`change.ChangeSet` is what should happen to some files, and `files` works one out for a copy, a rename and the like.
`storage` writes it whole or not at all, only in Forge's folders, and only over the versions that were read.
"""
