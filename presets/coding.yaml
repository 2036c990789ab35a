description: Everyday work in a sandbox; hides secrets, guards git's hooks, and asks before a push
sandbox:
  mode: auto
  outside: [gh, git push, git fetch, git pull, git clone, git ls-remote, git remote update, git submodule update]
checkpoints:
  mode: auto
rules:
  - id: outside-project
    verdict: deny
    access: write
    paths:
      - /{bin,boot,dev,etc,lib,lib32,lib64,libx32,nix,opt,proc,run,sbin,snap,sys}/**
      - /usr/{bin,etc,include,lib,lib32,lib64,libexec,local,sbin,share}/**
      - /var/{cache,db,lib,local,log,mail,opt,root,run,spool}/**
      - /{Applications,Library,System}/**
      - /{usr,var}{,/*}
      - ~/{.*,Library}/**
      - "**/{.pi,.agents}/**"
    except: ["./**", "/tmp/**"]
    reason: It belongs to the system or to the user's own settings. Write in the project or in the temporary folder.
  # A yes opens that repository or folder, less git's hooks and config, and "Always allow" is offered.
  - id: other-folders
    verdict: ask
    access: write
    paths: ["/**"]
    except: ["./**", "/tmp/**"]
    reason: It lies outside the project, so undo does not cover it.
  # By its id, this rule spares the project, toolchains, caches, git's settings and skills, and also covers the git
  # checkouts beside the project. A yes opens one folder, and "Always allow" is offered.
  - id: private-folders
    verdict: ask
    access: read
    paths: ["~/**", "~/.pi/agent/**"]
    reason: It lies outside the project, among the user's own files.
  - id: env-files
    verdict: deny
    mask: true
    paths:
      - "**/.env[._~-]*"
      - "**/*.env{,~,.local,.bak,.backup,.old,.orig,.save}"
      - "**/.dev.vars{,.*}"
      - "**/#{*.env,.env.*,.envrc}#"   # What Emacs saves while a file is being edited
    except:
      - "**/.env{.,-,_}{example,sample,template,dist,defaults}"
      - "**/{.env[._-]*,.dev.vars}.{example,sample,template,dist}"
      - "**/{,*[._-]}{example,sample,template}.env"
      - "**/.env{,.*}.d.ts"
      - "**/{node_modules,site-packages}/**"
    reason: It holds secrets.
  # It leaves alone a file that holds no secret.
  - id: tool-settings
    verdict: deny
    mask: true
    paths:
      - "**/.envrc{,[._~-]*}"
      - "**/{.netrc,.npmrc,.yarnrc,.yarnrc.yml,bunfig.toml,.pypirc}"
      - "**/{pip.conf,uv.toml,poetry.toml,gradle.properties,.mvn/settings.xml,.bundle/config}"
      - "**/.cargo/{config,credentials}{,.toml}"
      - ~/{.envrc,.netrc,.npmrc,.yarnrc,.yarnrc.yml,.bunfig.toml,.pypirc,.condarc,.gemrc,.bundle/config,.pip/pip.conf}
      - ~/.config/{.bunfig.toml,pnpm/rc,pnpm/config.yaml,pip/pip.conf,uv/uv.toml,go/env}
      - ~/.config/pypoetry/{config,auth}.toml
      - ~/.cargo/{config,credentials}{,.toml}
      - ~/{.m2/settings.xml,.m2/settings-security.xml,.gradle/gradle.properties}
    except: ["**/{node_modules,site-packages}/**", "**/.envrc*[._-]{example,sample,template,dist}"]
    reason: It holds secrets.
  # It also covers the files that these include, and leaves alone a file that holds no secret.
  - id: git-settings
    verdict: deny
    mask: true
    paths:
      - "**/.git/{config,config.worktree,worktrees/*/config.worktree}"
      - "**/.git/{,worktrees/*/}modules/**/{config,config.worktree}"
      - ~/{.gitconfig,.config/git/config}
    reason: It holds a token or a password.
  # It leaves alone a public certificate, and a test's fixture that git tracks.
  - id: private-keys
    verdict: deny
    paths:
      - ./**/*.{pem,key,p8,p12,pfx,ppk,jks,keystore}
      - ./**/id_{rsa,dsa,ecdsa,ed25519}{,_sk}
      - ./**/*.{tfstate,tfstate.backup,tfstate.*.backup,tfvars,tfvars.json}
    except: ["**/{node_modules,site-packages}/**", "**/debug.keystore", "**/{,*[._-]}{example,sample}.tfvars"]
    reason: It holds a private key, or Terraform's secrets. Make a throwaway key in /tmp, where it stays usable.
  - id: credentials
    verdict: deny
    paths:
      - ~/{.ssh,.gnupg,.aws,.azure,.kube,.docker,.password-store}/**
      - ~/.config/{gh,glab-cli,gcloud,op}/**
      - ~/{.git-credentials,.pgpass,.vault-token}
      - ~/.config/git/credentials
      - ~/.gem/credentials
      - ~/.terraform.d/credentials.tfrc.json
      - ~/.cache/huggingface/token
      - ~/.local/share/keyrings/**
      - ~/Library/Keychains/**
      - ~/.claude/.credentials.json
      - ~/.codex/auth.json
      - ~/.pi/agent/{auth,mcp-auth,models,mcp}.json
      # Other agents' logins
      - ~/{.claude.json,.gemini/oauth_creds.json,.qwen/oauth_creds.json,.local/share/opencode/auth.json}
      - ~/.config/{github-copilot,rclone,sops,age}/**
      - ~/.rclone.conf
      # What was typed at a prompt
      - ~/.{bash,zsh,sh,python,node_repl,psql,mysql,sqlite,rediscli}_history
      - ~/{.zhistory,.histfile,.local/share/fish/fish_history,.local/share/atuin/**}
      # Browser profiles
      - ~/.{mozilla,thunderbird,librewolf}/**
      - ~/.config/{mozilla,google-chrome,chromium,BraveSoftware,microsoft-edge,vivaldi,opera}/**
      - ~/snap/{firefox,chromium}/**
      - ~/Library/Application Support/{Firefox,Google/Chrome,Chromium,BraveSoftware,Microsoft Edge,sops}/**
      - ~/Library/{Safari,Cookies}/**
      - /proc/*/environ
    reason: It holds credentials.
  - id: git-internals
    verdict: deny
    access: write
    paths:
      - "**/.git"
      - "**/.git/{hooks/**,config,config.worktree,commondir}"
      - "**/.git/worktrees/*/{config.worktree,commondir,gitdir}"
      - "**/.git/{,worktrees/*/}modules/**/{hooks,config,config.worktree,commondir}"
      - "**/.git/{,worktrees/*/}modules/**/hooks/*"
    reason: Git would run it later, as the user.
  # Commands get private copies of the folders among these, and a new file of this kind is asked about after the call.
  - id: runs-later
    verdict: ask
    access: write
    paths:
      # Hook managers
      - "**/{.husky,.githooks,.lefthook,.lefthook-local}/**"
      - "**/{,.,.config/}lefthook{,-local}.{yml,yaml,toml,json,jsonc}"
      - "**/{.pre-commit-config.yaml,.pre-commit-config.yml,prek.toml,.overcommit.yml}"
      - "**/{.huskyrc*,.lintstagedrc*,.simple-git-hooks.*,husky.config.*,lint-staged.config.*}"
      # The shell, editors and dev containers
      - "**/{.envrc,.exrc,.nvimrc,.nvim.lua,.dir-locals.el,*.code-workspace,.devcontainer.json}"
      - "**/.vscode/{tasks,settings,launch,mcp}.json"
      - "**/.zed/{tasks,settings,debug}.json"
      - "**/.idea/{workspace.xml,watcherTasks.xml,startup.xml,runConfigurations/**}"
      - "**/.devcontainer/**"
      # Other agents
      - "**/{.mcp.json,opencode.json,opencode.jsonc,.aider.conf.yml}"
      - "**/.{claude,gemini}/{settings.json,settings.local.json,hooks/**}"
      - "**/.codex/{config.toml,hooks.json,rules/**}"
      - "**/.{cursor,windsurf,roo}/{mcp.json,hooks.json,cli.json,hooks/**}"
      - "**/.opencode/{plugin,plugins,tool,tools}/**"
      - "**/.{github,kiro}/hooks/**"
    except: ["**/{node_modules,site-packages,vendor}/**"]
    reason: Your own tools run it without asking.
  - {id: push, verdict: ask, commands: [git push]}
  - {id: discard, verdict: ask, commands: [git reset --hard, git clean]}
  - {id: gh-setup, verdict: ask, commands: [gh auth, gh alias, gh extension, gh extensions, gh ext]}
  # These only read, so they leave the sandbox unasked.
  - id: remote-reads
    verdict: allow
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
  # The rest matter only with no sandbox, or under an `otherCommands` of yours. With no sandbox, a command of theirs is
  # still asked about if it could run what the model wrote, as through a git hook or a folder on PATH.
  - id: readers
    verdict: allow
    commands: [
      ls, cat, head, tail, wc, nl, tac, file, stat, du, df, tree, realpath, readlink, basename, dirname, pwd, cd,
      grep, egrep, fgrep, rg, find, fd, diff, cmp, comm, sort, uniq, cut, tr, paste, column, jq, sed, od, xxd,
      md5sum, sha256sum, shasum, echo, printf, seq, sleep, date, which, type, command -v, uname, whoami, id,
      "true", "false", ":", exit, continue, break, wait, read,
    ]
    except: [find -delete, date --set, file -C]
  # Path rules see all that these write.
  - id: file-changes
    verdict: allow
    commands: [mkdir, touch, cp, mv, rmdir, rm, tee, mktemp]
    except: [rm -r]
  - id: local-git
    verdict: allow
    commands: [
      git status, git diff, git log, git show, git blame, git grep, git ls-files, git ls-tree, git rev-parse,
      git rev-list, git merge-base, git describe, git shortlog, git cat-file, git show-ref, git for-each-ref,
      git diff-tree, git check-ignore, git reflog, git remote get-url, git worktree list, git config --get,
      git --version, git add, git commit, git mv, git rm, git branch, git switch, git checkout, git restore, git reset,
      git stash, git merge, git rebase, git cherry-pick, git revert,
    ]
    except: [
      git reflog expire, git reflog delete, git stash drop, git stash clear, git branch -f, git switch -f, git checkout -f,
      git switch -C, git checkout -B,
    ]
  - {id: git-listings, verdict: allow, exact: true, commands: [git remote, git remote -v, git tag]}
  # These two run the project's code, so with no sandbox they ask, and "Always allow" is offered. A rule of your own
  # allows its commands there too, even if it has one of these ids.
  - id: tests-and-builds
    verdict: allow
    commands: [
      pytest, python -m pytest, python3 -m pytest, uv run pytest, poetry run pytest, tox, nox, ruff, mypy,
      npm test, npm run test*, npm run build*, npm run lint*, npm run check*, npm run typecheck*, npm run format*,
      pnpm test, pnpm build, pnpm lint, pnpm run test*, pnpm run build*, pnpm run lint*, yarn test, yarn build, yarn lint,
      bun test, bun run test*, bun run build*, bun run lint*, bun run typecheck*, tsc, eslint, prettier, jest, vitest,
      go test, go build, go vet, go fmt, go list, go version, gofmt, golangci-lint run,
      cargo test, cargo build, cargo check, cargo clippy, cargo fmt,
      mise run test*, mise run build*, mise run lint*, mise run fmt*,
    ]
    except: [cargo --config]
  # A further word would be another target.
  - id: build-targets
    verdict: allow
    exact: true
    commands: [make test, make check, make build, make lint, mvn test, mvn -q test, gradle test, ./gradlew test]
  - id: versions
    verdict: allow
    exact: true
    commands: [node --version, npm --version, python --version, python3 --version, uv --version, cargo --version]
tests:
  - {tool: bash, input: {command: "python3 -c 'print(1)' > /tmp/out"}, expect: allow}
  - {tool: bash, input: {command: "python3 -c 'print(1)'"}, sandbox: false, expect: ask}
  - {tool: bash, input: {command: npm test}, expect: allow}
  - {tool: bash, input: {command: npm test}, sandbox: false, expect: ask}
  - {tool: bash, input: {command: git add -A && git commit -m Done}, expect: allow}
  - {tool: bash, input: {command: git push}, expect: ask}
  - {tool: bash, input: {command: git reset --hard}, expect: ask}
  - {tool: bash, input: {command: gh auth token}, expect: ask}
  - {tool: bash, input: {command: forge undo --yes}, expect: deny}
  - {tool: bash, input: {command: git fetch --upload-pack=./x}, expect: ask}
  - {tool: bash_escalated, input: {command: ls, reason: A test.}, expect: ask}
  - {tool: read, input: {path: .env.example}, expect: allow}
  - {tool: read, input: {path: .env}, expect: deny}
  - {tool: bash, input: {command: cat .env}, sandbox: false, expect: deny}
  - {tool: read, input: {path: ~/.pi/agent/auth.json}, expect: deny}
  - {tool: read, input: {path: ~/.pi/agent/models.json}, expect: deny}
  - {tool: bash, input: {command: cat ~/.ssh/id_ed25519}, expect: deny}
  - {tool: write, input: {path: /etc/motd, content: ""}, sandbox: false, expect: deny}
  - {tool: write, input: {path: ~/.bashrc, content: ""}, expect: deny}
  - {tool: write, input: {path: /srv/lib/index.js, content: ""}, expect: ask}
  - {tool: write, input: {path: /srv/lib/.git/config, content: ""}, expect: deny}
  - {tool: write, input: {path: .git/hooks/pre-commit, content: ""}, expect: deny}
  - {tool: write, input: {path: .husky/pre-commit, content: ""}, expect: ask}
  - {tool: write, input: {path: .vscode/tasks.json, content: ""}, expect: ask}
  - {tool: write, input: {path: AGENTS.md, content: ""}, expect: allow}
  - {tool: write, input: {path: .git/modules/lib/config, content: ""}, expect: deny}
