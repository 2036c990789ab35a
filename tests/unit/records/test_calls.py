"""What the audit log leaves out. The lines are only judged, and every credential is made up."""

import json
import time

import pytest
from support import forge_cli

from forge import ToolCall
from forge.base.secrets import redact
from forge.records.audit import AuditLog
from forge.sandbox.refusals import Refusal

FILLER = "FAKE" * 9
CREDENTIALS = [
    'curl -H "Authorization: Bearer FAKE" http://host/',
    "curl -H 'authorization: Basic FAKE=' -H 'X-Api-Key: FAKE' -H 'Cookie: a=FAKE; b=FAKE' host",
    "curl -H Authorization:Bearer\\ FAKE host",
    """curl -H 'Authorization: Digest user="FAKE", response="FAKE"' host""",
    """curl -H "Authorization: Bearer "FAKE -H 'Authorization: token '$'FAKE' host""",
    "API_KEY=FAKE make",
    "export GITHUB_TOKEN='FAKE FAKE' PGPASSWORD=\"FAKE; FAKE\" SECRET_KEY_BASE=FAKE'FAKE' DB_PASS=$'FAKE'",
    "curl http://user:FAKE@host/",
    f"curl http://user:{FILLER * 5}@host/",
    "psql postgres://user:FAKE@FAKE#FAKE@host/db",
    "git clone https://FAKE@host/x",
    "curl 'http://host/?a=1&access_token=FAKE&key=FAKE'",
    """curl -d '{"password": "FAKE FAKE", "apiKey":"FAKE"}' -d "{\\"token\\":\\"FAKE\\"}" host""",
    "tool --password FAKE --api-key=FAKE --client-secret \\\n 'FAKE FAKE'",
    "tool '--password=FAKE'",
    "curl -su user:FAKE --proxy-user 'user:FAKE FAKE' host",
    "mysql -u root -pFAKE db; sshpass -p FAKE ssh host; docker login -u me -p FAKE",
    "echo FAKE | docker login -u me --password-stdin",
    "cd a && echo -n 'FAKE FAKE'|gh auth login --with-token",
    "printf '%s\\n' \"FAKE\" | sudo -S make install",
    "echo FAKE FAKE 'FAKE FAKE' $FAKE FAKE | sudo -S make install",
    "printf '%s %s' FAKE FAKE|docker login --password-stdin",
    "echo FAKE | gh secret set DEPLOY",
    "docker login --password-stdin host <<< 'FAKE'",
    "aws configure set aws_secret_access_key FAKE",
    *(f"use {prefix}{FILLER}" for prefix in ("ghp_", "github_pat_", "sk-ant-", "xoxb-", "glpat-", "hf_", "eyJ")),
    f"use AKIA{'FAKE' * 4}",
    "echo '-----BEGIN RSA PRIVATE KEY-----\nFAKE\nFAKE'",
    f"echo {'x' * 7970} http://user:{FILLER}@host/",
    "API_KEY=FAKE cat <<E\nE",
]
HEREDOCS = [
    "cat > a <<'END OF FILE'\nEND\nFAKE\nEND OF FILE",
    "cat <<A <<B\nFAKE\nA\nFAKE\nB",
    "cat <<E\n\tE\nFAKE\nE",
    "cat <<-E\n\tFAKE\n\tE",
    "cat <<E\nx\\\nE\nFAKE\nE",
    "echo '<<A'; cat <<B\nA\nFAKE\nB",
    "echo \"$(cat <<'E'\nFAKE\nE\n)\"",
    "x=$(sort <<E\nFAKE\nE\n)",
    "bash -c 'cat <<E\nFAKE\nE'",
    "echo $((1 << 2))",
    "cat <<< here",
]
UNCLEAR = [
    "cat <<E\nFAKE\nFAKE x",
    "cat <<E'O'F\nE\nFAKE\nEOF",
    "cat <<$E\nFAKE\n$E",
    "cat <<''\nFAKE\n\n",
    "cat <<A <<B\nA\nFAKE",
    "bash -c 'cat <<E\nFAKE'",
    "bash -c 'cat <<'E'\nFAKE\nE'",
    "bash <<A\ncat <<B\nFAKE\nA",
    'echo "$(cat <<E\nFAKE )"\nFAKE',
    "echo $(cat <<E\nFAKE \ud800\nE)",
]


def record_of(forge, tool="bash", **arguments):
    forge.gate(ToolCall(tool, arguments, "id"))
    return list(AuditLog(forge.layout.user).read(print))[-1]


@pytest.mark.parametrize(
    "rules", ["otherCommands: deny", "otherCommands: ask", "rules: [{verdict: deny, paths: ['**']}]"]
)
def test_no_field_keeps_a_credential_or_a_heredoc(work, rules):
    forge = work.open(rules, audit=True)
    records = [record_of(forge, command=line) for line in (*CREDENTIALS, *HEREDOCS, *UNCLEAR)]
    records.append(record_of(forge, "read", path="http://user:FAKE@host/"))
    assert [record for record in records if "FAK" in json.dumps(record)] == []


def test_what_follows_a_closed_heredoc_is_kept(work):
    forge = work.open("otherCommands: ask", audit=True)
    for line in HEREDOCS:
        assert record_of(forge, command=f"{line}\ngit push")["command"].endswith("\ngit push"), line
    assert record_of(forge, command=HEREDOCS[1])["command"] == "cat <<A <<B\n[left out]\nA\n[left out]\nB"
    assert record_of(forge, command="bash <<E\ngit push\nE")["parts"] == ["git push"]


def test_a_refusal_is_redacted_too(work):
    forge = work.open("otherCommands: ask", audit=True)
    call, refused = ToolCall("bash", {"command": "API_KEY=FAKE make"}), [Refusal("write", f"/x/ghp_{FILLER}", "")]
    forge.session.hooks.sandbox_refused(session=forge.session, call=call, refused=refused, noticed=[], approved=[])
    (record,) = map(json.loads, forge_cli("log", "--json").stdout.splitlines())
    assert (record["refused"][0]["subject"], "FAKE" in json.dumps(record)) == ("/x/[redacted]", False)
    assert "API_KEY=[redacted] make" in forge_cli("log").stdout


@pytest.mark.parametrize(
    "line",
    [
        "git push -u origin main:main && git clone git@host:a/b ssh://git@host:22/b",
        "docker run -u 1000:1000 -v $PWD:/app -p 80:80 image; mkdir -p a; date -u +%H:%M",
        'TOKEN=$(pass show x) API_KEY="$KEY" TOKEN_FILE=a.txt tool --max-tokens 5 --password-stdin',
        "sort --key=2 src/token.py; grep -n 'password' secret.txt; curl http://host:80/a@b",
        'echo "$TOKEN" | docker login --password-stdin; echo y | sudo -s; echo done; cat a | gh secret set A',
        "pytest tests/test_token.py::test_bypass task-with-a-rather-long-name",
    ],
)
def test_ordinary_lines_are_kept_whole(line):
    assert redact(line) == line


def test_redacting_hides_no_command_and_may_be_repeated(work):
    line = 'curl "http://host/?token=FAKE&a=1" && echo "done"'
    assert redact(line) == line.replace("FAKE", "[redacted]")
    assert [text for text in map(redact, CREDENTIALS) if redact(text) != text] == []
    record = record_of(work.open("otherCommands: ask", audit=True), command="echo Cookie: a; git push")
    assert "git push" in record["parts"]


@pytest.mark.parametrize(
    "piece",
    [
        *("a", "-", "://a:", "a:", "token", 'token="', 'token=\\"', "--token ", "mysql ", " -u", "eyJ", " ", "-a"),
        *("echo a |", 'echo "', "chpasswd "),
    ],
)
def test_redacting_takes_linear_time(piece):
    started = time.process_time()
    redact(piece * (128 * 1024 // len(piece)))
    assert time.process_time() - started < 2
