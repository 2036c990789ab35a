description: The layout of Pi's own prompt, as items that an extending preset can replace
mode: replace
items:
  - id: role
    role: system
    content: You work in Pi, a coding agent. You help the user read, run and change their code.
  - {id: tools, role: system, slot: tools, options: {format: plain, onlyWithSnippets: true}}
  - id: guidelines
    role: system
    slot: tool-guidelines
    options: {format: plain, includePiDefaultGuidelines: true, piStyle: true}
  - {id: docs, role: system, slot: pi-docs}
  - {id: appended, role: system, slot: append-system-prompt}
  - {id: project, role: system, slot: project-context}
  - {id: skills, role: system, slot: skills, options: {requireReadTool: true}}
  - {id: model, role: system, slot: active-model}
  - {id: cwd, role: system, slot: cwd}
  - {id: history, slot: chat-history}
