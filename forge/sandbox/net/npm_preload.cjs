// What npm starts must use the proxy, and need not load this file. node_proxy.py says why npm itself is spared.
process.env.NODE_USE_ENV_PROXY = "1";
delete process.env.NODE_OPTIONS;
