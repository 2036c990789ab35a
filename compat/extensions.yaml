# What Forge knows of other extensions' tools, so that they need no `toolArguments`.
#
# toolArguments  As in a preset. `script` is code that may run commands which Forge cannot see.
# unconfined     Tools whose shell lines run where Forge cannot wrap them.
# proxies        Tools that call another, with the names of the arguments that say which and with what.
#                Without `server`, the server is what `*` stands for.
# children       Tools that start a child session.
schemaVersion: 1
packages:
  pi:
    toolArguments:
      read_mcp_resource: {uri: url}

  pi-subagents:
    version: 0.88.1
    children: [subagent]
    # A check runs after the child has ended, perhaps after Pi has.
    unconfined: [subagent]
    toolArguments:
      subagent:
        gate: shell
        gate.command: shell
        acceptance.verify.command: shell
        options.gate: shell
        options.gate.command: shell
        options.acceptance.verify.command: shell
        output: write
        options.sessionDir: write
        workflow: script
        options.config: script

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
    toolArguments:
      process: {command: shell}
