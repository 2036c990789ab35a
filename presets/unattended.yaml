description: Edits and tests this repository; never pushes, reads .env, writes elsewhere or edits its policy
system: |
  Nobody is watching this run, so nobody can answer a question or approve a command.
  If a call is blocked, do not look for a way round it. Finish what you can and say what is left.
tools:
  allow: [read, grep, find, ls, edit, write, bash]
rules:
  - id: usual-commands
    verdict: allow
    commands: [git status, git diff, git log, git show, pytest, cd, pwd, ls, cat, head, tail, wc, grep, echo, "true"]
  - id: push
    verdict: deny
    commands: [git push]
    reason: Leave your changes for a person to push.
  - id: secrets
    verdict: deny
    paths: ["**/.env", "**/.env.*", "~/.ssh/**"]
    except: ["**/.env.example"]
    reason: It holds secrets.
  - id: outside-project
    verdict: deny
    access: write
    paths: ["/**"]
    except: ["./**"]
    reason: Write inside the repository only.
  - id: git-internals
    verdict: deny
    access: write
    paths: ["**/.git/**"]
    reason: Git's configuration and hooks can run commands.
otherCommands: ask
tests:
  - {tool: bash, input: {command: git status}, expect: allow}
  - {tool: bash, input: {command: pytest -q 2>&1 | tail -n 20}, expect: allow}
  - {tool: write, input: {path: notes.md, content: ""}, expect: allow}
  - {tool: bash, input: {command: make deploy}, expect: ask}
  - {tool: bash, input: {command: git status && git -C . push}, expect: deny}
  - {tool: read, input: {path: .env}, expect: deny}
  - {tool: bash, input: {command: cat .env}, expect: deny}
  - {tool: write, input: {path: /etc/motd, content: ""}, expect: deny}
  - {tool: write, input: {path: .git/config, content: ""}, expect: deny}
  - {tool: write, input: {path: .pi/forge/policy.yaml, content: ""}, expect: deny}
