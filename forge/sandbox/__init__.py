"""The kernel as the second enforcer: a rulebook to mounts and hosts, and the engines that apply them."""
