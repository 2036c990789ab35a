# What Forge knows of other extensions' tools, so that they need no `toolArguments`.
#
# toolArguments  As in a preset, with three more kinds: `script` is code that may run commands which Forge cannot see,
#                `output` a write whose folder the tool chooses, and `resource` a URI of any scheme.
# usesBash       Tools whose shell lines run in bash. Any other may use sh.
# reconfigures   By tool, the values of `action` that change Pi's own configuration.
# unconfined     Tools whose shell lines run where Forge cannot wrap them.
# proxies        Tools that call another, with the names of the arguments that say which and with what.
#                Without `server`, the server is what `*` stands for.
# children       Tools that start a child session.
schemaVersion: 1
packages:
  pi:
    toolArguments:
      read_mcp_resource: {uri: resource}

  pi-subagents:
    version: 0.88.1
    children: [subagent]
    # A check runs after the child has ended, perhaps after Pi has.
    unconfined: [subagent, subagent_launch]
    reconfigures:
      subagent: [create, update, delete, eject, disable, enable, reset, refine, refine.rollback, watchdog.configure]
    toolArguments:
      subagent:
        gate: shell
        gate.command: shell
        acceptance.verify.command: shell
        options.gate: shell
        options.gate.command: shell
        options.acceptance.verify.command: shell
        output: output
        options.output: output
        sessionDir: write
        options.sessionDir: write
        workflow: script
        options.workflow: script
        script: script
        options.script: script
      subagent_launch: {commands.command: shell, output: output}

  pi-mcp-adapter:
    version: 2.36.0
    proxies:
      mcp: {server: server, tool: tool, arguments: args}
      "mcp__*": {tool: tool, arguments: args}

  pi-web-access:
    version: 0.48.0
    toolArguments:
      fetch_content: {url: url, urls: url, proxy: url}

  "@aliou/pi-processes":
    version: 0.12.0
    usesBash: [process]
    toolArguments:
      process: {command: shell}
