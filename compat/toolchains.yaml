# What Forge knows of package managers and build tools, so that they work in the sandbox. docs/concepts/toolchains.md says what
# users see of it. A tool may have these keys:
#
#   signs      Names of programs on PATH, or of files in the project's folder, that show that the tool is in use. Only
#              then does a folder that does not exist yet appear at its usual path. Otherwise it is `moved`.
#   variables  Set for every confined command. {tmp} is the session's temporary folder.
#   proxy      Set for every confined command that has Forge's proxy: {url}, {host} and {port}.
#   reads      Files and folders that stay readable where the home folder is closed, besides `folders` and what lies
#              around the programs on PATH. They are written like the paths under `at`. None may hold a login.
#   readsAbove Names of files that the tool looks for in every folder above the project. They stay readable too.
#   programs   Programs that need not be on PATH, and whose installations stay readable.
#   private    Globs for what stays closed inside all of those.
#   packages   Globs for what comes with a package or a toolchain. Forge does not search it for files that rules hide.
#              One that starts with **/ holds in every toolchain and cache.
#   folders    The folders that the tool writes, each under a name that is unique in this file:
#     at         Where it may be. The first entry that applies counts. An entry is a path, which applies if its
#                variable is set, or a `file` and a `key` in it, with an optional path `below` the key's value.
#                $CACHE, $CONFIG and $DATA are the XDG folders, and are always set.
#     mixed      It may hold more than packages and what is built from them, so it is searched.
#     sameDisk   To be able to hard-link, the tool takes `name` at the top of the project's file system `insteadOf`
#                these entries, if they lie on another.
#     defaults   Lines that commands see added to the tool's settings files, unless the key is there already. They get
#                {folder}. They are for settings whose variables would make another tool warn.
#     moved      Where there is no overlay, these variables lead the tool to {folder}, a folder of the sandbox's own.
#                {original} is the person's, which stays readable.
#     needsDefaults
#                It is moved only by an engine that can show `defaults`, which keep the tool's other folders in place.
#     links      Globs for what a moved folder gets from the person's as symlinks. The tool must never write these.
#     copies     Globs for small files that a moved folder gets as copies.
#     fixed      The path must not change. Without an overlay, an empty folder is shown there if the engine can do it.
#
# A folder with neither `moved` nor `fixed` stays read-only where there is no overlay. A variable's value may begin with
# its own name, as in "$NAME more", to keep what the person has set.
tools:
  # This covers every tool that is not listed and keeps to the XDG convention.
  other tools:
    reads: [$TMPDIR, $SSL_CERT_FILE, $SSL_CERT_DIR, $CURL_CA_BUNDLE, $REQUESTS_CA_BUNDLE, $NODE_EXTRA_CA_CERTS]
    readsAbove: [.editorconfig]
    private:
      - $CACHE/{mozilla,thunderbird,librewolf,google-chrome,chromium,BraveSoftware,microsoft-edge,vivaldi,opera}/**
      - $CACHE/{evolution,thumbnails,tracker3,keepassxc,rclone,gh,claude-cli-nodejs,.fr-*}/**
      - $CACHE/*/{token,tokens,*[._-]token,*[._-]tokens,*token*.json,credentials,credentials.*,auth.json}/**
    packages:
      - "**/{node_modules,site-packages,dist-packages,__pycache__,.git/objects}"
      - "**/{include,share/{doc,man,locale,terminfo,zoneinfo},lib/{python,pypy}[0-9]*,lib/{ruby,perl5}}"
      - "**/{Cellar,Caskroom,Library/Taps,cacert.pem,ssl/cert.pem}"
      - $CACHE/{ccache,sccache,bazel,deno,node-gyp,composer,Homebrew,JetBrains,mesa_shader_cache,huggingface/{hub,xet}}
    folders:
      xdg:
        at: [$CACHE]
        mixed: true
        moved: {XDG_CACHE_HOME: "{folder}"}

  git:
    reads: [$CONFIG/git/ignore, $CONFIG/git/attributes, $GIT_TEMPLATE_DIR, $GIT_SSL_CAINFO]

  version managers:
    reads: [
      $PYENV_ROOT, ~/.pyenv, $RBENV_ROOT, ~/.rbenv, ~/.rvm, $NVM_DIR, ~/.nvm, $CONFIG/nvm, $FNM_DIR, ~/.fnm, $DATA/fnm,
      $VOLTA_HOME, ~/.volta, $ASDF_DIR, $ASDF_DATA_DIR, ~/.asdf, ~/.asdfrc, $MISE_DATA_DIR, $DATA/mise,
      $CONFIG/mise/config.toml, ~/.local/state/mise, $SDKMAN_DIR, ~/.sdkman, $HOMEBREW_PREFIX, $HOMEBREW_REPOSITORY,
      ~/.nix-profile, ~/.ghcup, ~/.opam, ~/.elan, ~/.juliaup,
    ]
    readsAbove: [.tool-versions, .python-version, .nvmrc, .node-version, .ruby-version, rust-toolchain.toml]

  Python:
    reads: [
      $PYTHONUSERBASE/lib, ~/.local/lib, ~/Library/Python, $VIRTUAL_ENV, $PIPX_HOME, $DATA/pipx, ~/.local/pipx,
      $WORKON_HOME, $DATA/virtualenvs, $DATA/hatch, $DATA/pypoetry/venv,
    ]

  conda:
    reads: [$CONDA_PREFIX, $MAMBA_ROOT_PREFIX, ~/.conda/envs, ~/.conda/pkgs, ~/.conda/environments.txt]
    programs: [$CONDA_EXE, $MAMBA_EXE]
    packages: ["**/{conda-meta,{.conda,*conda3,miniforge3,mambaforge}/pkgs}", $MAMBA_ROOT_PREFIX/pkgs]

  pip:
    signs: [pip, pip3, python3]
    folders:
      pip:
        at:
          - $PIP_CACHE_DIR
          - {file: $CONFIG/pip/pip.conf, key: cache-dir}
          - {file: ~/.pip/pip.conf, key: cache-dir}
          - $CACHE/pip
        moved: {PIP_CACHE_DIR: "{folder}"}

  uv:
    signs: [uv, uvx, uv.lock, pyproject.toml]
    private: [$DATA/uv/credentials/**]
    variables:
      # A hard link cannot cross mounts, and a symlink would lead to files that only the sandbox has.
      UV_LINK_MODE: copy
      # ~/.local/bin is read-only.
      UV_PYTHON_INSTALL_BIN: "0"
    folders:
      uv:
        at: [$UV_CACHE_DIR, {file: $CONFIG/uv/uv.toml, key: cache-dir}, $CACHE/uv]
        moved: {UV_CACHE_DIR: "{folder}"}
      uv-data:
        at: [$DATA/uv]
      uv-tools:
        at: [$UV_TOOL_DIR, $DATA/uv/tools]
        moved: {UV_TOOL_DIR: "{folder}"}
      uv-pythons:
        at: [$UV_PYTHON_INSTALL_DIR, $DATA/uv/python]
        moved: {UV_PYTHON_INSTALL_DIR: "{folder}"}
        links: ["*-*"]

  Poetry:
    signs: [poetry, poetry.lock]
    folders:
      poetry:
        at:
          - $POETRY_CACHE_DIR
          - {file: $CONFIG/pypoetry/config.toml, key: cache-dir}
          - $CACHE/pypoetry
        moved: {POETRY_CACHE_DIR: "{folder}"}
      poetry-environments:
        at: [$POETRY_VIRTUALENVS_PATH]
        moved: {POETRY_VIRTUALENVS_PATH: "{folder}"}

  # Poetry, pre-commit, tox and nox make their environments with it.
  virtualenv:
    signs: [virtualenv, poetry, pre-commit, tox, nox]
    folders:
      virtualenv:
        at: [$VIRTUALENV_OVERRIDE_APP_DATA, $DATA/virtualenv]
        moved: {VIRTUALENV_OVERRIDE_APP_DATA: "{folder}"}

  pre-commit:
    signs: [pre-commit, .pre-commit-config.yaml]
    folders:
      pre-commit:
        at: [$PRE_COMMIT_HOME, $CACHE/pre-commit]
        moved: {PRE_COMMIT_HOME: "{folder}"}
        # The database holds the full path of each installed hook, so the person's hooks run from where they are.
        copies: [db.db]

  npm:
    signs: [npm, package.json]
    # Even `npm run` would look for a newer npm, and so raise a question about the registry.
    variables: {npm_config_update_notifier: "false"}
    folders:
      npm:
        at: [$npm_config_cache, $NPM_CONFIG_CACHE, {file: ~/.npmrc, key: cache}, ~/.npm]
        moved: {npm_config_cache: "{folder}", NPM_CONFIG_CACHE: "{folder}"}

  pnpm:
    signs: [pnpm, pnpm-lock.yaml, package.json]
    folders:
      # node_modules records the store's path, and pnpm refuses to go on with another. Left to itself, it would choose
      # a store in the project, because it cannot hard-link from any other mount.
      pnpm-store:
        at:
          - $pnpm_config_store_dir
          - $PNPM_CONFIG_STORE_DIR
          - $npm_config_store_dir
          - {file: ~/.npmrc, key: store-dir}
          - {file: $CONFIG/pnpm/config.yaml, key: storeDir}
          - {file: $CONFIG/pnpm/rc, key: store-dir}
          - $PNPM_HOME/store
          - $DATA/pnpm/store
        sameDisk: {name: .pnpm-store, insteadOf: [$PNPM_HOME/store, $DATA/pnpm/store]}
        fixed: true
        defaults:
          $CONFIG/pnpm/rc: ["store-dir={folder}", package-import-method=clone-or-copy]
          $CONFIG/pnpm/config.yaml: ["storeDir: {folder}", "packageImportMethod: clone-or-copy"]
      # pnpm fetches the version of itself that a project names. With Landlock, it could not run that from a folder
      # which is only shown at this path.
      pnpm-versions:
        at: [$PNPM_HOME/.tools, $DATA/pnpm/.tools]
        moved: {PNPM_HOME: "{folder}"}
        needsDefaults: true

  yarn:
    signs: [yarn, yarn.lock]
    # Yarn 2 and later ignore the usual proxy variables.
    proxy: {YARN_HTTP_PROXY: "{url}", YARN_HTTPS_PROXY: "{url}"}
    folders:
      yarn-cache:
        at: [$YARN_CACHE_FOLDER]
        moved: {YARN_CACHE_FOLDER: "{folder}"}
      yarn:
        at: [$YARN_GLOBAL_FOLDER, {file: ~/.yarnrc.yml, key: globalFolder}, $XDG_DATA_HOME/yarn/berry, ~/.yarn/berry]
        moved: {YARN_GLOBAL_FOLDER: "{folder}"}
        links: [cache/*.zip]
      # Yarn 1 warns before every script unless it could write here.
      yarn-programs:
        at: [~/.yarn/bin]

  corepack:
    folders:
      corepack:
        at: [$COREPACK_HOME, $CACHE/node/corepack]
        moved: {COREPACK_HOME: "{folder}"}
        links: [v1/*/*]
        copies: [lastKnownGood.json]

  bun:
    signs: [bun, bun.lock]
    reads: [$BUN_INSTALL/install/global, ~/.bun/install/global]
    folders:
      bun:
        at: [$BUN_INSTALL_CACHE_DIR, $BUN_INSTALL/install/cache, $XDG_CACHE_HOME/.bun/install/cache, ~/.bun/install/cache]
        moved: {BUN_INSTALL_CACHE_DIR: "{folder}"}

  Playwright:
    folders:
      playwright:
        at: [$PLAYWRIGHT_BROWSERS_PATH, $CACHE/ms-playwright]
        moved: {PLAYWRIGHT_BROWSERS_PATH: "{folder}"}
        # Each download has a folder with its revision, such as chromium-1169 or chromium_headless_shell-1169.
        links: ["*-*"]

  cargo:
    signs: [cargo, Cargo.toml]
    private: ["$CARGO_HOME/credentials{,.toml}"]
    packages: ["$CARGO_HOME/{registry,git}", "~/.cargo/{registry,git}"]
    folders:
      cargo:
        at: [$CARGO_HOME, ~/.cargo]
        mixed: true
        moved: {CARGO_HOME: "{folder}"}
        links: [config.toml, config, credentials.toml, credentials, registry/cache/*/*.crate]
        copies: [registry/index/*/config.json, registry/index/*/.cache/**]

  rustup:
    folders:
      rustup:
        at: [$RUSTUP_HOME, ~/.rustup]

  go:
    signs: [go, go.mod]
    reads: [$GOROOT]
    # Go's defaults are in go.env, and it fetches no module if they are masked.
    packages: ["**/go.env", "**/{go,go1.*,go/1.*}/{api,misc,pkg,src,test}", "$GOROOT/{api,misc,pkg,src,test}"]
    folders:
      # The rest of GOPATH may hold the person's own sources.
      go:
        at: [$GOPATH/pkg, {file: $CONFIG/go/env, key: GOPATH, below: pkg}, ~/go/pkg]
        moved: {GOPATH: "{folder}"}
      go-programs:
        at: [$GOPATH/bin, {file: $CONFIG/go/env, key: GOPATH, below: bin}, ~/go/bin]
      go-modules:
        at:
          - $GOMODCACHE
          - {file: $CONFIG/go/env, key: GOMODCACHE}
          - $GOPATH/pkg/mod
          - {file: $CONFIG/go/env, key: GOPATH, below: pkg/mod}
          - ~/go/pkg/mod
        moved: {GOMODCACHE: "{folder}"}
        links: ["cache/download/**/@v/*.{info,mod,zip,ziphash}"]
      go-build:
        at: [$GOCACHE, {file: $CONFIG/go/env, key: GOCACHE}, $CACHE/go-build]
        moved: {GOCACHE: "{folder}"}

  Java:
    reads: [$JAVA_HOME, ~/.jdks, $ANDROID_HOME]
    packages: ["$ANDROID_HOME/{ndk,platforms,sources,system-images}"]
    # Java ignores the usual proxy variables. Of Maven's transports, Wagon alone heeds these properties without a warning.
    proxy:
      JAVA_TOOL_OPTIONS: >-
        $JAVA_TOOL_OPTIONS -Dhttp.proxyHost={host} -Dhttp.proxyPort={port} -Dhttps.proxyHost={host}
        -Dhttps.proxyPort={port} -Dmaven.resolver.transport=wagon

  Maven:
    signs: [mvn, mvnw, pom.xml]
    reads: [$MAVEN_HOME, $M2_HOME]
    private: [~/.m2/settings*.xml]
    folders:
      maven:
        at: [$MAVEN_USER_HOME, ~/.m2]
        mixed: true
        moved: {MAVEN_USER_HOME: "{folder}"}
        links: [wrapper/dists/*/*]
      maven-repository:
        at: [{file: ~/.m2/settings.xml, key: localRepository}, ~/.m2/repository]
        # Maven 3.9 and later read what the first repository lacks from its tail.
        moved: {MAVEN_OPTS: "$MAVEN_OPTS -Dmaven.repo.local={folder} -Dmaven.repo.local.tail={original}"}

  Gradle:
    signs: [gradle, gradlew]
    reads: [$GRADLE_HOME]
    private: [$GRADLE_USER_HOME/gradle.properties, ~/.gradle/gradle.properties]
    packages: ["$GRADLE_USER_HOME/{caches,wrapper,jdks}", "~/.gradle/{caches,wrapper,jdks}"]
    variables:
      # The list of running daemons is kept apart from the person's, whose daemons a command cannot reach.
      GRADLE_OPTS: "$GRADLE_OPTS -Dorg.gradle.daemon.registry.base={tmp}/gradle-daemons"
    folders:
      gradle:
        at: [$GRADLE_USER_HOME, ~/.gradle]
        mixed: true
        moved: {GRADLE_USER_HOME: "{folder}"}
        links: [gradle.properties, init.gradle, init.gradle.kts, init.d, wrapper/dists/*/*/*.ok, wrapper/dists/*/*/*/]
