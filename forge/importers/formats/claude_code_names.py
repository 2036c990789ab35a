"""The paths that Claude Code protects, and the keys of its settings that decide no call."""

_FOLDERS = (".git", ".config/git", ".vscode", ".idea", ".husky", ".cargo", ".devcontainer", ".yarn", ".mvn")
_FILES = (
    ".{gitconfig,gitmodules,profile,envrc,npmrc,ripgreprc}",
    ".{bashrc,bash_profile,bash_login,bash_aliases,bash_logout}",
    ".{zshrc,zprofile,zshenv,zlogin,zlogout}",
    ".{yarnrc,yarnrc.yml,pnp.cjs,pnp.loader.mjs,pnpmfile.cjs}",
    ".{bazelrc,bazelversion,bazeliskrc}",
    ".{mcp,claude,devcontainer}.json",
    ".pre-commit-config.yaml",
    "{.,}bunfig.toml",
    "{.,}lefthook.{yml,yaml}",
    "{gradle,maven}-wrapper.properties",
    "pyrightconfig.json",
)
WORKTREES = "**/.claude/worktrees/**"
"""The one part of `.claude` that is not protected. What is protected elsewhere is protected in a worktree too."""
OWN_FOLDER = "**/.claude/**"
PROTECTED = (f"**/{{{','.join(_FOLDERS)}}}/**", *(f"**/{name}" for name in _FILES), f"{WORKTREES}/.claude/**")
CRITICAL = ("/", "/*", "~", "./.")
"""The folders that `rm` and `rmdir` may not remove unasked. Removing a folder around one of them counts too."""

HARMLESS_KEYS = (
    *("$schema", "env", "model", "fallbackModel", "availableModels", "modelOverrides", "effortLevel", "fastMode"),
    *("alwaysThinkingEnabled", "showThinkingSummaries", "autoCompactEnabled", "autoCompactWindow", "advisorModel"),
    *("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "otelHeadersHelper"),
    *("forceLoginMethod", "forceLoginOrgUUID", "autoUpdatesChannel", "minimumVersion", "cleanupPeriodDays"),
    *("attribution", "includeCoAuthoredBy", "includeGitInstructions", "prUrlTemplate", "companyAnnouncements"),
    *("statusLine", "subagentStatusLine", "outputStyle", "language", "theme", "editorMode", "verbose", "viewMode"),
    *("spinnerTipsEnabled", "spinnerTipsOverride", "spinnerVerbs", "showTurnDuration", "prefersReducedMotion", "tui"),
    *("terminalProgressBarEnabled", "syntaxHighlightingDisabled", "preferredNotifChannel", "voice", "voiceEnabled"),
    *("fileSuggestion", "respectGitignore", "plansDirectory", "feedbackSurveyRate", "promptSuggestionEnabled"),
    *("autoMemoryEnabled", "autoMemoryDirectory", "claudeMd", "claudeMdExcludes", "teammateMode", "worktree"),
    *("enableAllProjectMcpServers", "enabledMcpjsonServers", "extraKnownMarketplaces", "disableAllHooks"),
    *("skipDangerousModePermissionPrompt", "skipAutoPermissionPrompt", "disableAutoMode", "fileCheckpointingEnabled"),
)
