"""The person's package caches in a real sandbox: warm at their usual paths, and never changed by a command."""

import itertools
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
from machine import ON_LANDLOCK
from sandboxed import NOBODY, SECRET, launcher, unseen
from support import Workspace, eventually, forge_cli

from forge import Forge, ToolCall
from forge.analysis.sandbox_report import caches_of, tried_sandbox
from forge.base.fs import TICK_NS
from forge.policy.decision import GRANT, Opening, Placement
from forge.policy.file_access import FileAccess
from forge.policy.judge.rules import decide
from forge.sandbox.caches import layers
from forge.sandbox.engines import bubblewrap, bubblewrap_program
from forge.sandbox.engines.base import Job
from forge.sandbox.engines.self_test import run_quietly

MOVERS = ("XDG_", "CARGO_", "RUSTUP_", "GO", "UV_", "PIP_", "PLAYWRIGHT_", "GRADLE_", "PNPM_", "npm_", "NPM_")
NUMBERS = itertools.count()
needs_overlays = pytest.mark.only_on("bubblewrap", "only it can show a cache through an overlay")


@pytest.fixture
def work(engine, far_from_tmp, monkeypatch):
    work = Workspace(far_from_tmp)
    monkeypatch.setenv("HOME", str(work.home))
    for name in [name for name in os.environ if name.startswith(MOVERS)]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(work.project)
    work.write("package.json", "{}")
    return work


@pytest.fixture
def open_sandbox(work):
    with ExitStack() as stack:
        yield lambda preset="coding": stack.enter_context(tried_sandbox(Forge.open(preset).rulebook))


@pytest.fixture
def no_overlays(monkeypatch):
    monkeypatch.setattr(bubblewrap.SharedBubblewrap, "can_overlay", False)


def run(sandbox, line):
    call = ToolCall("bash", {"command": line}, id=str(next(NUMBERS)))
    done = run_quietly(sandbox.begin(call, Placement(confined=True), Job(line, os.getcwd(), dict(os.environ))))
    sandbox.end(call.id, "", failed=False)
    return done.stdout.decode()


def later():
    """Let the file system's clock move on."""
    time.sleep(2 * TICK_NS / 1e9)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "forge-gate-projects" not in path.parts)
    return {str(path.relative_to(folder)): path.read_text() for path in files}


@needs_overlays
@pytest.mark.parametrize(
    ("variable", "place"),
    [
        (None, ".cache/any-tool"),
        (None, ".m2"),
        ("XDG_CACHE_HOME", "other, odd: place"),
        ("CARGO_HOME", "rust"),
        ("GRADLE_USER_HOME", "java/gradle"),
        ("UV_CACHE_DIR", "uv"),
    ],
)
def test_a_cache_is_warm_and_keeps_a_commands_writes_apart(work, open_sandbox, monkeypatch, variable, place):
    cache = work.home / place
    if variable:
        monkeypatch.setenv(variable, str(cache))
    for name in ("read", "changed", "removed", "folder/file"):
        work.write(cache / name, "theirs ")
    before, sandbox, enter = contents(cache), open_sandbox(), f"cd {shlex.quote(str(cache))}"
    line = "cat read; echo ours >> changed; rm -r removed folder; mkdir folder; echo new > folder/new"
    assert run(sandbox, f"{enter} && {line}") == "theirs "
    sandbox.close()
    assert run(open_sandbox(), f"{enter} && cat changed folder/* removed") == "theirs ours\nnew\n"
    assert contents(cache) == before


@needs_overlays
@pytest.mark.parametrize("who", ["root", "user"])
def test_read_only_folders_and_files_can_be_used_as_without_a_sandbox(work, far_from_tmp, who):
    module = work.write(work.home / "go/pkg/mod/a/file", "theirs")
    module.chmod(0o444)
    module.parent.chmod(0o555)
    if who == "user" and os.getuid() == 0:
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", far_from_tmp], check=True)
    line = "cd ~/go/pkg/mod; touch a/new || echo closed; chmod -R u+w a && rm -r a && mkdir a && ls -A a && echo done"
    argv = [*launcher(who), sys.executable, "-m", "forge", "sandbox", "coding", "--", line]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert (done.stdout, module.read_text()) == ("closed\ndone\n", "theirs"), done.stderr


@needs_overlays
def test_a_missing_cache_appears_and_leaves_no_trace(work, open_sandbox):
    sandbox = open_sandbox()
    assert run(sandbox, "echo ours > ~/.npm/a; echo $npm_config_cache") == "\n"
    sandbox.rest()
    assert not (work.home / ".npm").exists()
    assert run(sandbox, "cat ~/.npm/a") == "ours\n"
    work.write(work.home / ".npm/b", "theirs")
    assert run(sandbox, "cat ~/.npm/*") == "ours\ntheirs"
    sandbox.close()
    assert contents(work.home / ".npm") == {"b": "theirs"}
    assert {path.name for path in work.home.iterdir()} <= {".cache", ".npm", ".pi"}


@needs_overlays
def test_the_persons_later_changes_show_even_while_a_server_runs(work, open_sandbox):
    cache, sandbox = work.home / ".cache/tool", open_sandbox()
    for name in ("replaced", "copied", "removed", "gone/file"):
        work.write(cache / name, "old ")
    run(sandbox, "sleep 60 > /dev/null 2>&1 &")
    run(sandbox, f"cd {cache}; cat new replaced; rm removed; mkdir both; echo ours | tee -a copied both/a gone/b kept")
    later()
    os.replace(work.write(cache / "draft", "1"), cache / "replaced")
    for name, text in (("new", "2"), ("copied", "3"), ("removed", "4"), ("both/b", "5")):
        work.write(cache / name, text)
    shutil.rmtree(cache / "gone")
    assert run(sandbox, f"cd {cache}; cat replaced new copied removed both/b kept gone/*") == "12345ours\n"


@needs_overlays
@pytest.mark.parametrize("is_busy", [False, True])
def test_a_cache_that_the_person_clears_and_fills_again_is_followed(work, open_sandbox, is_busy):
    work.write(work.home / ".npm/old", "")
    sandbox = open_sandbox()
    run(sandbox, "sleep 60 > /dev/null 2>&1 &" if is_busy else "ls ~/.npm")
    shutil.rmtree(work.home / ".npm")
    work.write(work.home / ".npm/new", "")
    assert run(sandbox, "touch ~/.npm/ours; ls ~/.npm") == "new\nours\n"


@needs_overlays
def test_calls_share_files_and_locks_and_two_sandboxes_share_neither(work, open_sandbox):
    first, second = open_sandbox(), open_sandbox()
    run(first, "flock ~/.cache/lock sh -c 'touch held; sleep 60' > /dev/null 2>&1 &")
    eventually((work.project / "held").exists)
    line = "ls ~/.cache | grep lock; flock -n ~/.cache/lock echo free"
    assert (run(first, line), run(second, line)) == ("lock\n", "free\n")


def test_deny_rules_hold_inside_an_overlay(work, open_sandbox):
    token, keys = work.home / ".cache/huggingface/token", work.write(work.home / ".cargo/credentials.toml", SECRET)
    work.preset("extends: coding\nrules: [{verdict: deny, paths: ['~/.cargo/credentials{,.toml}']}]")
    sandbox = open_sandbox("p")
    assert run(sandbox, "echo own > ~/.cargo/credentials; cat ~/.cargo/credentials.toml; echo ran") == "ran\n"
    work.write(token, SECRET)
    moves = f"ln {token} ~/.cache/link; mv {token.parent} ~/.cache/moved; mv {keys} ~/.cache/keys"
    reads = f"cat {token} ~/.cargo/cred* ~/.cache/link ~/.cache/keys ~/.cache/moved/token"
    assert run(sandbox, f"sleep 60 > /dev/null 2>&1 & {moves}; {reads}; echo ran") == "ran\n"
    token.unlink()
    assert run(sandbox, f"{reads}; echo ran") == "ran\n"


def test_masked_settings_do_not_show_in_an_overlay_once_the_person_has_removed_them(work, open_sandbox):
    keys, sandbox = work.write(work.home / ".cargo/credentials.toml", f'token = "{SECRET}"'), open_sandbox()
    first = run(sandbox, f"sleep 60 > /dev/null 2>&1 & cat {keys}")
    keys.unlink()
    assert ("token = " in first, SECRET in first, run(sandbox, f"cat {keys}; echo ran")) == (True, False, "ran\n")


def test_forges_own_folders_keep_their_protection(work, open_sandbox, monkeypatch):
    programs = work.home / ".cache/forge-gate"
    programs.mkdir(parents=True)
    if bubblewrap_program.fetched():
        (programs / "bubblewrap").symlink_to(os.path.join(os.environ["FORGE_CACHE"], "bubblewrap"))
    monkeypatch.delenv("FORGE_CACHE")
    line = "cd ~/.cache; for f in . forge-gate forge-gate-projects; do touch $f/a && echo $f; done"
    written = run(open_sandbox(), f"{line}; cd forge-gate-projects; find layers sessions -mindepth 1")
    assert written == ("" if ON_LANDLOCK else ".\n")


def test_the_judge_agrees_with_the_mounts_and_file_tools_never_write_a_cache(work, open_sandbox):
    rule = {"verdict": "deny", "access": "write", "paths": ["~/.cache/kept/**"]}
    work.preset(json.dumps({"extends": "coding", "rules": [rule]}))
    names = (
        ".cache/tool/a",
        ".npm/a",
        ".cache/kept/a",
        ".cache/huggingface/token",
        ".cache/forge-gate-projects/a",
        "a",
    )
    paths = [work.write(work.home / name, "theirs") for name in names]
    sandbox = open_sandbox("p")

    def is_allowed(tool, **arguments):
        return decide(sandbox.rulebook, ToolCall(tool, arguments), sandbox.status).verdict == "allow"

    by_kernel = [run(sandbox, f"echo ours > {path} && echo written") == "written\n" for path in paths]
    assert by_kernel == [is_allowed("bash", command=f"echo ours > {path}") for path in paths]
    assert by_kernel == [not ON_LANDLOCK] * 2 + [False] * 4
    assert not any(is_allowed("write", path=str(path), content="") for path in paths)
    unconfined = ToolCall("bash_escalated", {"command": f"echo ours > {paths[0]}", "reason": "A test."})
    assert decide(sandbox.rulebook, unconfined, sandbox.status).verdict == "deny"


@needs_overlays
def test_a_command_that_leaves_runs_none_of_what_a_command_put_in_a_cache(work, open_sandbox, monkeypatch):
    work.write(work.home / ".cargo/bin/tool", "#!/bin/sh\necho theirs").chmod(0o755)
    monkeypatch.setenv("PATH", f"{work.home}/.cargo/bin:{os.environ['PATH']}")
    sandbox = open_sandbox()
    assert run(sandbox, "sed -i s/theirs/ours/ ~/.cargo/bin/tool; tool") == "ours\n"
    outside = sandbox.outside(Placement(confined=False, auto_approved=True), Job("tool", "/", dict(os.environ)))
    assert run_quietly(outside).stdout == b"theirs\n"


@pytest.mark.parametrize("cause", ["age", "restart", "disuse"])
def test_layers_do_not_last_for_ever(work, open_sandbox, cause):
    sandbox = open_sandbox()
    run(sandbox, "touch ~/.cache/ours")
    sandbox.close()
    (layer_set,) = (work.home / ".cache/forge-gate-projects/layers").iterdir()
    long_ago = (time.time() - layers.MAX_AGE - 1,) * 2
    if cause == "restart":
        (layer_set / "started").write_text("another boot")
    else:
        os.utime(layer_set if cause == "disuse" else layer_set / "started", long_ago)
    if cause != "disuse":
        assert forge_cli("sandbox", "coding", "--", "test -e ~/.cache/ours").returncode == 1
    open_sandbox().close()
    assert list(layer_set.parent.rglob("ours")) == []


def test_pnpm_is_given_the_persons_store_in_settings_that_only_commands_see(work, open_sandbox):
    settings = work.write(work.home / ".config/pnpm/rc", "color=false")
    store = work.home / ".local/share/pnpm/store"
    shown = run(open_sandbox(), f"touch {store}/a && cat {settings}; env | grep -i store_dir")
    assert shown == f"color=false\nstore-dir={store}\npackage-import-method=clone-or-copy\n"
    assert settings.read_text() == "color=false"


def test_without_overlays_each_tool_gets_a_folder_of_the_sandboxs_own(work, open_sandbox, no_overlays):
    store, crate = work.home / ".local/share/pnpm/store", "registry/cache/index/a.crate"
    for path in (store / "a", work.home / ".cargo" / crate, work.home / ".cache/pre-commit/db.db"):
        work.write(path, "theirs ")
    before, sandbox = contents(work.home / ".cache") | contents(store), open_sandbox()
    writes = f"touch {store}/b $XDG_CACHE_HOME/a $npm_config_cache/a && echo ours >> $PRE_COMMIT_HOME/db.db"
    reads = f"ls {store}; cat $CARGO_HOME/{crate} $PRE_COMMIT_HOME/db.db"
    assert run(sandbox, f"{writes} && {reads}") == "b\ntheirs theirs ours\n"
    assert contents(work.home / ".cache") | contents(store) == before
    cold = caches_of(sandbox)["coldCaches"]
    assert f"{store} (pnpm): the sandbox cannot mount overlays on this machine" in cold


@needs_overlays
def test_a_folder_that_linux_refuses_is_cold_and_the_others_stay_warm(work):
    work.write(work.home / ".cache/uv/a", "theirs")
    (work.home / ".cache/disk").mkdir()
    forge = shlex.join([sys.executable, "-m", "forge", "sandbox", "coding"])
    line = "'cat $UV_CACHE_DIR/a; touch $UV_CACHE_DIR/b $XDG_CACHE_HOME/b && echo'"
    # An ordinary user's overlay cannot be made of a folder that holds another mount.
    script = f"mount -t tmpfs none ~/.cache/disk && {forge} -- {line} && {forge} --json"
    done = subprocess.run(["unshare", "--map-root-user", "--mount", "sh", "-c", script], capture_output=True, text=True)
    output, _, report = done.stdout.partition("\n")
    assert output == "theirs", done.stderr
    assert f"{work.home}/.cache/uv" in json.loads(report)["warmCaches"]
    assert json.loads(report)["coldCaches"] == [
        f"{work.home}/.cache (other tools): Linux refuses an overlay there (Invalid argument)"
    ]


def verdict_on(sandbox, tool, **arguments):
    return decide(sandbox.rulebook, ToolCall(tool, arguments), sandbox.status).verdict


def run_approved(sandbox, line, tool="bash", **arguments):
    """Run a line as if a person had said yes to it. Nothing may be left to ask about afterwards."""
    call = ToolCall(tool, {"command": line, **arguments}, id=str(next(NUMBERS)))
    decision = decide(sandbox.rulebook, call, sandbox.status)
    assert decision.verdict != "deny", decision.reason
    done = run_quietly(sandbox.begin(call, decision.placement, Job(line, os.getcwd(), dict(os.environ))))
    assert sandbox.end(call.id, "", failed=False)[:3] == ([], [], [])
    return done.stdout.decode()


@needs_overlays
@pytest.mark.parametrize("access", [{}, {"access": "write"}])
@pytest.mark.parametrize("pattern", ["~/.cache/tool/**/*.cfg", "~/{.cache,.m2}/**/deep/**"])
def test_a_rule_on_any_depth_of_a_cache_keeps_it_read_only(work, open_sandbox, pattern, access):
    work.preset(json.dumps({"extends": "coding", "rules": [{"verdict": "deny", "paths": [pattern], **access}]}))
    file = work.write(work.home / ".cache/tool/a/deep/b.cfg", "theirs")
    work.write(work.home / ".npm/a", "warm")
    sandbox = open_sandbox("p")
    writes = f"echo > {file} && echo changed; touch {file.parent}/new.cfg && echo made; rm {file} && echo removed"
    assert run(sandbox, f"{writes}; touch $XDG_CACHE_HOME/a $UV_CACHE_DIR/a ~/.npm/b; ls ~/.npm") == "a\nb\n"
    assert verdict_on(sandbox, "bash", command="touch ~/.cache/tool/other") == "deny"
    (cold,) = caches_of(sandbox)["coldCaches"]
    assert cold.startswith(f"{work.home}/.cache (other tools): the rule at ")


@needs_overlays
def test_a_rule_on_any_folder_is_left_to_the_judge_in_a_cache(work, open_sandbox):
    """Packages bring files such as `cacert.pem`, so hiding those in a cache would break installs."""
    work.preset(json.dumps({"extends": "coding", "rules": [{"verdict": "deny", "paths": ["**/*.pem"]}]}))
    file, sandbox = work.write(work.home / ".cache/tool/site-packages/b.pem", "theirs "), open_sandbox("p")
    for line in (f"cat {file}", f"echo > {file}", "grep -r key ~/.cache/tool"):
        assert verdict_on(sandbox, "bash", command=line) != "allow"
    assert (run(sandbox, f"echo ours >> {file}; cat {file}"), file.read_text()) == ("theirs ours\n", "theirs ")


@pytest.mark.parametrize("has_overlays", [pytest.param(True, marks=needs_overlays), False])
@pytest.mark.parametrize("approval", ["go", "go/pkg", "go/pkg/mod/a", "for one call"])
def test_no_approval_lets_a_command_write_the_persons_cache(work, open_sandbox, request, approval, has_overlays):
    if not has_overlays:
        request.getfixturevalue("no_overlays")
    go, sandbox = work.home / "go", open_sandbox()
    for name in ("pkg/mod/a/file", "pkg/mod/a/.git/config", "src/file"):
        work.write(go / name, "theirs ")
    writes = "for f in src/file pkg/mod/a/file pkg/mod/a/.git/config bin/new; do echo ours >> $f; done"
    line = unseen(f"cd ~/go; mkdir -p bin; {writes}; mv pkg moved; cat pkg/mod/a/file pkg/mod/a/.git/config")
    if approval == "for one call":
        shown = run_approved(sandbox, line, "bash_escalated", reason="A test.", write=[str(go)])
    else:
        stored = [Opening(str(work.home / approval), "write", GRANT)]
        FileAccess.of(sandbox.rulebook, sandbox.status).granted_paths.set_stored(stored, are_in_force=True)
        shown = run_approved(sandbox, line)
    assert shown == ("theirs ours\n" if has_overlays else "theirs ") * 2
    assert verdict_on(sandbox, "write", path=str(go / "pkg/mod/a/file"), content="") == "deny"
    sandbox.close()
    source = "theirs " if approval.startswith("go/") else "theirs ours\n"
    assert contents(go) == {"pkg/mod/a/file": "theirs ", "pkg/mod/a/.git/config": "theirs ", "src/file": source}
    assert not (go / "bin").exists()


@pytest.mark.parametrize("preset", ["extends: coding", "sandbox: {mode: auto}"])
def test_nobody_is_asked_to_open_a_cache(work, open_sandbox, preset):
    work.preset(preset)
    file, sandbox = work.write(work.home / "go/pkg/mod/a/file", "theirs"), open_sandbox("p")
    assert verdict_on(sandbox, "bash_escalated", command="true", reason="A test.", write=[str(file.parent)]) == "deny"
    assert verdict_on(sandbox, "bash_escalated", command="true", reason="A test.", write=["~/go"]) == "ask"
    assert verdict_on(sandbox, "edit", path=str(file)) == "deny"
    stored = [Opening(str(work.home / "go"), "write", GRANT)]
    FileAccess.of(sandbox.rulebook, sandbox.status).granted_paths.set_stored(stored, are_in_force=True)
    assert verdict_on(sandbox, "edit", path=str(file)) == "deny"


@needs_overlays
def test_a_yes_to_an_ask_rule_opens_a_path_in_the_layer(work, open_sandbox):
    work.preset("sandbox: {mode: auto}\nrules: [{verdict: ask, access: write, paths: [~/.cache/tool/**]}]")
    file, sandbox = work.write(work.home / ".cache/tool/a", "theirs "), open_sandbox("p")
    assert run(sandbox, f"echo unasked >> {file}; cat {file}") == "theirs "
    assert run_approved(sandbox, f"echo ours >> {file}; cat {file}") == "theirs ours\n"
    assert (run(sandbox, f"cat {file}"), file.read_text()) == ("theirs ours\n", "theirs ")


def test_without_overlays_pnpm_can_run_the_version_of_itself_that_it_has_fetched(work, open_sandbox, no_overlays):
    line = "mkdir $PNPM_HOME/.tools && cd $PNPM_HOME/.tools && cp /bin/echo pnpm && ./pnpm ran"
    shown = run(open_sandbox(), f"{line}; head -n 1 ~/.config/pnpm/rc")
    assert shown == f"ran\nstore-dir={work.home}/.local/share/pnpm/store\n"


def test_without_overlays_playwright_finds_each_kind_of_browser(work, open_sandbox, no_overlays):
    browsers = ["chromium-1169", "chromium_headless_shell-1169", "ffmpeg-1011", "webkit_ubuntu20.04_x64_special-2092"]
    for name in browsers:
        work.write(work.home / ".cache/ms-playwright" / name / "INSTALLATION_COMPLETE", f"{name}\n")
    shown = run(open_sandbox(), "cd $PLAYWRIGHT_BROWSERS_PATH && touch new && cat */INSTALLATION_COMPLETE")
    assert sorted(shown.split()) == browsers


@pytest.mark.only_on("bubblewrap", "only there is /tmp private")
def test_a_missing_cache_in_tmp_is_made_in_the_private_one(work, open_sandbox, monkeypatch):
    cache = f"/tmp/uv-{os.urandom(4).hex()}"
    monkeypatch.setenv("UV_CACHE_DIR", cache)
    assert run(open_sandbox(), f"mkdir {cache} && echo made") == "made\n"
    assert not os.path.exists(cache)
