"""The folders of a project that hold Forge's files."""

FORGE_FOLDER = ".pi/forge"
LEGACY_PRESETS = ".pi/prompt-stacks"
PROJECT_FOLDERS = (FORGE_FOLDER, LEGACY_PRESETS)
