"""What a new file starts from."""

from forge.config.library import CAPABILITIES, POLICIES, PRESETS, PROFILES

UNFORMATTED = "# prettier-ignore\n---\n"
"""The first lines of a YAML file that Prettier must leave as it is, whatever the project's settings.

The agent cannot write Forge's files, so a formatter that it runs over the whole project would fail on one that it
wants to change.
"""

TEMPLATES = {
    PRESETS: {
        "Everyday coding, in a sandbox": """\
description: Everyday work in this project
extends: builtin:coding
tests:
  - { tool: read, input: { path: .env }, expect: deny }
""",
        "Read-only, with instructions": """\
description: Reads, and changes nothing
system: Answer from the project's files, and cite them.
tools:
  allow: [read, grep, find, ls]
""",
        "A prompt of your own, block by block": """\
description: A prompt of our own
items:
  - id: role
    role: system
    content: You help the user read, run and change their code.
  - { id: tools, role: system, slot: tools }
  - { id: project, role: system, slot: project-context }
  - { id: history, slot: chat-history }
""",
        "Empty": "description: A new preset\n",
    },
    CAPABILITIES: {"An instruction": "description: A new capability\ncontent: Keep each change small.\n"},
    PROFILES: {
        "A model and a preset": """\
description: A new profile
model:
  provider: anthropic
  id: claude-sonnet-4-5
thinkingLevel: medium
promptStack: builtin:coding
"""
    },
    POLICIES: {
        "Standing restrictions": "# Applies under every preset, and can only restrict.\nschemaVersion: 1\nrules: []\n"
    },
}
