description: Starts read-only, and asks before it edits files or runs commands
system: |
  Read before you change anything. You start with tools that only read.
  When the task needs more, enable edit-files or run-commands with forge_capability.
  The user is asked each time, and the grant ends with the run.
tools:
  initial: [read, grep, find, ls, forge_capability]
  allow: [read, grep, find, ls, forge_capability, edit, write, bash]
capabilities:
  - {ref: edit-files, modelCallable: true, ask: true, expires: run}
  - {ref: run-commands, modelCallable: true, ask: true, expires: run}
tests:
  - {tool: write, input: {path: notes.md, content: ""}, expect: deny}
  - {tool: forge_capability, input: {action: enable, id: edit-files}, expect: ask}
  - {tool: write, input: {path: notes.md, content: ""}, capabilities: [edit-files], expect: allow}
  - {tool: bash, input: {command: ls}, capabilities: [edit-files], expect: deny}
