description: Run shell commands
content: You may now run shell commands. Prefer those that only inspect, and say why before one that changes anything.
tools:
  add: [bash]
