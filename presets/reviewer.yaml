description: Reads and reviews; cannot change anything
system: |
  You are reviewing this project, and can only read it.
  Report problems in order of severity, each with its file and line and a way to fix it.
  Say so plainly when you find none.
tools:
  allow: [read, grep, find, ls]
tests:
  - {tool: read, input: {path: README.md}, expect: allow}
  - {tool: write, input: {path: README.md, content: ""}, expect: deny}
  - {tool: bash, input: {command: ls}, expect: deny}
