"""A preview is judged against the request that the same Pi then really makes."""

import json
import subprocess
import sysconfig
import venv

import pytest
from support import NEWEST, OLDEST, ROOT, command, extension, forge_in, preset, user_env

from forge.testing import mcp_server

pytestmark = pytest.mark.slow

NEIGHBOUR = """
export default (pi) => {
  pi.registerTool({
    name: "weather", label: "weather", description: "The weather", promptSnippet: "Tell the weather",
    parameters: { type: "object", properties: {} }, execute: async () => ({ content: [] }),
  });
  pi.on("before_agent_start", ({ systemPromptOptions: options }) => {
    options.sections.neighbour = "A neighbour's section.";
    options.promptGuidelines.push("A neighbour's guideline.");
  });
};
"""
FORCER = 'export default (pi) => pi.on("before_agent_start", (e) => ({ systemPrompt: e.systemPrompt + "\\nAdded." }));'
PLUGIN = """
from dataclasses import replace
from forge import hookimpl

@hookimpl
def context_with_system(request):
    request.messages[0] = replace(request.messages[0], content=request.messages[0].content + " A plugin's edit.")
"""
# A provider of its own, on another API, and a request of its own.
CHATTY = """
export default (pi) => {
  pi.registerProvider("own", %s);
  pi.on("before_agent_start", async (_event, ctx) => {
    const messages = [{ role: "user", content: "Name this session.", timestamp: 0 }];
    await ctx.modelRegistry.streamSimple(ctx.modelRegistry.find("scripted", "main"), { messages }).result();
  });
};
"""


def furnish(pi):
    pi.write("AGENTS.md", "Indent with tabs.")
    pi.write(pi.agent / "skills/brew/SKILL.md", "---\nname: brew\ndescription: Brew some tea\n---\nBoil water.")
    extension(pi, NEIGHBOUR, "neighbour")


def first_request(pi, *arguments):
    with pi.start(*arguments) as client:
        pi.turn(client)
    return pi.model.requests.pop()


def previewed(pi, name):
    done = forge_in(pi, "preview", name, "--json")
    assert (done.returncode, pi.model.requests) == (0, []), done.stderr
    shown = json.loads(done.stdout)
    assert not shown["offline"], done.stderr
    return shown


@pytest.mark.parametrize(
    ("version", "name"),
    [(OLDEST, "pi-mirror"), *((NEWEST, path.stem) for path in sorted(ROOT.glob("presets/*.yaml")))],
)
def test_a_preview_is_the_first_real_request(pi, name):
    furnish(pi)
    pi.configure(defaultModel="plain")
    shown = previewed(pi, name)
    real = first_request(pi, "--preset", name)
    assert (shown["system"], set(shown["tools"]), shown["model"]) == (real.system, real.tools, "scripted/plain")
    assert "A neighbour's section." in real.system
    if name == "pi-mirror":
        for text in (
            "Indent with tabs.",
            "Brew some tea",
            "Tell the weather",
            "neighbour's guideline",
            "scripted/plain",
        ):
            assert text in real.system
        assert "<model>" not in real.system
        assert all(item["tokens"] for item in shown["items"] if item["id"] in ("project", "skills", "tools"))


def test_a_preview_has_a_plugins_edit_and_lets_no_extension_ask_a_model(bare):
    venv.create(folder := bare.home / "venv", symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    bare.write(packages / "real.pth", f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
    bare.write(packages / "editor-1.dist-info/METADATA", "Name: editor\nVersion: 1\n")
    bare.write(packages / "editor-1.dist-info/entry_points.txt", "[forge]\neditor = editor\n")
    bare.write(packages / "editor.py", PLUGIN)
    extension(bare, CHATTY % json.dumps(bare.model.provider() | {"api": "anthropic-messages"}))
    bare.configure(defaultProvider="own")
    argv = [folder / "bin/python", "-m", "forge", "preview", "pi-mirror"]
    done = subprocess.run(argv, cwd=bare.project, env=user_env(bare), capture_output=True, text=True, timeout=180)
    assert (done.stderr, bare.model.requests) == ("", [])
    assert "A plugin's edit." in done.stdout
    assert "Current model: own/main" in done.stdout


def test_a_pi_without_a_model_is_previewed_with_a_stand_in(bare):
    (bare.agent / "models.json").unlink()
    bare.write("AGENTS.md", "Indent with tabs.")
    done = forge_in(bare, "preview", "pi-mirror")
    assert ("Indent with tabs." in done.stdout, "not signed in" in done.stderr) == (True, True), done.stderr


def test_the_command_in_pi_has_the_sessions_arguments_model_and_capabilities(pi):
    furnish(pi)
    forcer = pi.write("forcer.ts", FORCER)
    preset(pi, "extends: pi-mirror\ntools: {initial: [read]}")
    with pi.start(
        "--preset", "p", "--append-system-prompt", "Be kind.", extensions=[forcer], model="scripted/plain"
    ) as client:
        other = command(pi, client, "/preset preview reviewer")
        command(pi, client, "/capability enable run-commands")
        shown = command(pi, client, "/preset preview")
        assert pi.model.requests == []
        pi.turn(client)
    (real,) = pi.model.requests
    assert f"--- system\n{real.system}\n\n--- " in shown
    assert "--- tools\nread, bash\n" in shown
    assert all(text in other for text in ("You are reviewing", "Be kind.", "Added.", "Indent with tabs."))


@pytest.mark.parametrize("name", ["a-forcer", "z-forcer"])
def test_replace_keeps_what_another_extension_added(pi, name):
    furnish(pi)
    extension(pi, FORCER, name)
    preset(pi, "mode: replace\nsystem: Mine.\ntools: {allow: [grep]}")
    system = first_request(pi, "--preset", "p").system
    assert system == "Mine.\n\nAdded.\n\n<neighbour>\nA neighbour's section.\n</neighbour>"


def test_tools_lists_inactive_and_mcp_tools_with_their_standing(bare):
    furnish(bare)
    bare.write(bare.agent / "mcp.json", mcp_server.config())
    preset(bare, "tools: {initial: [read, weather]}\nrules: [{tools: [write, '*__drop'], verdict: deny}]")
    done = forge_in(bare, "tools", "p", "--json")
    assert (done.returncode, bare.model.requests) == (0, []), done.stderr
    tools = {tool["name"].removeprefix("mcp__demo_server__"): tool for tool in json.loads(done.stdout)}
    states = {
        "read": "on",
        "weather": "on",
        "grep": "reachable",
        "ping": "reachable",
        "write": "denied",
        "drop": "denied",
    }
    assert {name: tools[name]["state"] for name in states} == states
    assert (tools["read"]["source"], tools["ping"]["source"]) == ("builtin", "mcp:demo_server")
    assert tools["forge_capability"]["source"] == "forge"
    assert tools["weather"]["source"].endswith("neighbour.ts")
    assert tools["write"]["rule"].endswith("p.yaml:2")


def test_an_extension_that_calls_a_provider_by_itself_reaches_no_model(pi):
    direct = """
    import { complete } from "@earendil-works/pi-ai";
    export default (pi) => pi.on("before_agent_start", async (_event, ctx) => {
      await complete(ctx.model, { messages: [{ role: "user", content: "A title?", timestamp: 0 }] }, { apiKey: "a" });
    });
    """
    extension(pi, direct)
    assert json.loads(forge_in(pi, "preview", "reviewer", "--json").stdout)["offline"] is False
    assert pi.model.requests == []
    pi.print_mode("Hello.")
    assert pi.model.requests[0].texts("user") == ["A title?"]
