description: Everyday work in a sandbox; hides secrets, guards git's hooks, and asks before a push
sandbox:
  mode: auto
  outside: [gh, git push, git fetch, git pull, git clone, git ls-remote, git remote update, git submodule update]
rules:
  - verdict: deny
    access: write
    paths: ["/**"]
    except: ["./**", "/tmp/**"]
    reason: Write in the project or in /tmp.
  - verdict: deny
    paths: ["**/.env", "**/.env.*"]
    except:
      - "**/.env.{example,sample,template,dist,defaults}"
      - "**/.env.*.{example,sample,template,dist}"
      - "**/{node_modules,site-packages}/**"
    reason: It holds secrets.
  - verdict: deny
    paths:
      - ~/{.ssh,.gnupg,.aws,.azure,.kube,.docker,.password-store}/**
      - ~/.config/{gh,glab-cli,gcloud,op}/**
      - ~/{.netrc,.git-credentials,.npmrc,.pypirc,.pgpass,.vault-token}
      - ~/.config/git/credentials
      - ~/.cargo/credentials{,.toml}
      - ~/.gem/credentials
      - ~/.terraform.d/credentials.tfrc.json
      - ~/.cache/huggingface/token
      - ~/.local/share/keyrings/**
      - ~/Library/Keychains/**
      - ~/.claude/.credentials.json
      - ~/.codex/auth.json
      - ~/.pi/agent/{auth,mcp-auth}.json
      - /proc/*/environ
    reason: It holds credentials.
  - verdict: deny
    access: write
    paths:
      - "**/.git"
      - "**/.git/{hooks/**,config,config.worktree,commondir}"
      - "**/.git/worktrees/*/{config.worktree,commondir,gitdir}"
      - "**/.git/{,worktrees/*/}modules/**/{hooks,config,config.worktree,commondir}"
      - "**/.git/{,worktrees/*/}modules/**/hooks/*"
    reason: Git would run it later, as the user.
  - verdict: ask
    commands: [git push, git reset --hard, git clean, gh auth, gh alias, gh extension, gh extensions, gh ext]
  # These only read, so they leave the sandbox unasked.
  - verdict: allow
    commands:
      - git fetch
      - git ls-remote
      - gh pr view
      - gh pr list
      - gh pr diff
      - gh pr checks
      - gh pr status
      - gh issue view
      - gh issue list
      - gh issue status
      - gh run view
      - gh run list
      - gh repo view
      - gh release view
      - gh release list
tests:
  - {tool: bash, input: {command: "python3 -c 'print(1)' > /tmp/out"}, expect: allow}
  - {tool: bash, input: {command: "python3 -c 'print(1)'"}, sandbox: false, expect: ask}
  - {tool: bash, input: {command: git add -A && git commit -m Done}, expect: allow}
  - {tool: bash, input: {command: git push}, expect: ask}
  - {tool: bash, input: {command: git reset --hard}, expect: ask}
  - {tool: bash, input: {command: gh auth token}, expect: ask}
  - {tool: bash, input: {command: git fetch --upload-pack=./x}, expect: ask}
  - {tool: bash_escalated, input: {command: ls, reason: A test.}, expect: ask}
  - {tool: read, input: {path: .env.example}, expect: allow}
  - {tool: read, input: {path: .env}, expect: deny}
  - {tool: read, input: {path: ~/.pi/agent/auth.json}, expect: deny}
  - {tool: bash, input: {command: cat ~/.ssh/id_ed25519}, expect: deny}
  - {tool: write, input: {path: /etc/motd, content: ""}, sandbox: false, expect: deny}
  - {tool: write, input: {path: .git/hooks/pre-commit, content: ""}, expect: deny}
  - {tool: write, input: {path: .git/modules/lib/config, content: ""}, expect: deny}
