"""The folders of a project that hold Forge's files, or Pi's."""

FORGE_FOLDER = ".pi/forge"
LEGACY_PRESETS = ".pi/prompt-stacks"
PROJECT_FOLDERS = (FORGE_FOLDER, LEGACY_PRESETS)
AGENTS_FOLDER = ".agents"
