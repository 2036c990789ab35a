"""Keeps one of bubblewrap's sandboxes for the calls of a run, since setting one up takes longer than most commands run.

`keeper` decides whether a call can have the sandbox of the call before it, and `mounts` checks that nothing has changed
in it. `launcher` is the process that starts the commands there, and `sandbox` is Forge's side of that process.
"""
