description: Create and edit files
content: You may now change files. Read a file before you edit it, and keep each change to what the task needs.
tools:
  add: [edit, write]
