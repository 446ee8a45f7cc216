import json

import pytest
import trustme

from reach import Attachment
from reach.config import load_config

SMTP = {"name": "email", "type": "smtp", "host": "127.0.0.1", "from": "店 <a@example.com>"}
EXPECTED = {
    "providers": [{**SMTP, "port": 587, "secure": False, "user": "u", "pass": "123456"}],
    "templates": [{"name": "t", "provider": "email", "body": "一\n二\n", "extra": {"n": 1.5}}],
    "dnd": {"enabled": True, "start": "22:00", "end": "08:00"},
}
FILES = {
    "reach.json": json.dumps(EXPECTED, indent=2, ensure_ascii=False),
    "reach.TOML": '''
[[providers]]
name = "email"
type = "smtp"
host = "127.0.0.1"
from = "店 <a@example.com>"
port = "587"
secure = "false"
user = "u"
pass = 123456
[[templates]]
name = "t"
provider = "email"
body = """
一
二
"""
extra.n = 1.5
[dnd]
enabled = true
start = 22:00:00
end = "8:00"
[queue]
''',
    "reach.yml": """---
providers:
  - name: email
    type: smtp
    host: 127.0.0.1
    from: 店 <a@example.com>
    port: "587"
    secure: no
    user: u
    pass: 123456
templates:
  - name: t
    provider: email
    body: |
      一
      二
    extra: {n: 1.5}
dnd:
  enabled: on
  start: 22:00
  end: 08:00
queue:
worker:
""",
}
YAML_SMTP = "providers:\n- name: e\n  type: smtp\n  host: 127.0.0.1\n  from: a@b.c\n  user: u\n"
YAML_TEMPLATE = "providers: [{name: c, type: console}]\ntemplates:\n- name: t\n  provider: c\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="reach.yaml", encoding="utf-8", newline="\n"):
        path = tmp_path / "配置 é%20" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding=encoding, newline=newline)
        return path

    return save


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
@pytest.mark.parametrize("name", FILES)
def test_every_format_loads_as_people_save_it(saved, name, encoding, newline):
    assert load_config(saved(FILES[name], name, encoding, newline)) == load_config(EXPECTED)


@pytest.mark.parametrize("name", FILES)
def test_an_empty_file_is_an_empty_configuration(saved, name):
    assert load_config(str(saved("\n", name))) == load_config({})


@pytest.mark.parametrize(
    "typed", ["0123456", "1.50", "1e3", "0x1F", "1_000", "12:34", "no", "true", "2027-01-05", "="]
)
def test_an_unquoted_yaml_password_stays_as_typed(saved, typed):
    config = load_config(saved(f"{YAML_SMTP}  pass: {typed}"))
    assert config.providers[0].pass_.get_secret_value() == typed


def test_extra_has_json_types_where_the_spelling_is_plain(saved):
    text = "  body: 1.50\n  extra: {a: 7, b: '7', c: 007, d: true, e: no, f: 22:00, g: ~, 1: [2.5]}"
    template = load_config(saved(YAML_TEMPLATE + text)).templates[0]
    assert template.body == "1.50"
    assert json.dumps(template.extra) == (
        '{"a": 7, "b": "7", "c": "007", "d": true, "e": "no", "f": "22:00", "g": null, "1": [2.5]}'
    )


def test_yaml_providers_can_share_keys_through_an_anchor(saved):
    text = "providers:\n- &a {name: a, type: console, timeout: 5}\n- {<<: *a, name: b}"
    assert [(p.name, p.timeout) for p in load_config(saved(text)).providers] == [("a", 5), ("b", 5)]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("${SET}", 'a: "b" ${SET}'),
        ("<${UNSET:x:y}|${UNSET:}>", "<x:y|>"),
        ("${UNSET:-shell} ${EMPTY:-shell}", "shell shell"),
        ("<${EMPTY:x}>", "<>"),
        ("$${SET} $SET $$ ${", "${SET} $SET $$ ${"),
    ],
)
def test_files_read_the_environment_once(saved, monkeypatch, written, expected):
    monkeypatch.setenv("SET", 'a: "b" ${SET}')
    monkeypatch.setenv("EMPTY", "")
    config = load_config(saved(f"{YAML_SMTP}  pass: '{written}'\n  port: ${{UNSET:25}}"))
    assert config.providers[0].pass_.get_secret_value() == expected
    assert config.providers[0].port == 25


def test_template_text_does_not_read_the_environment(saved):
    parts = "subject: ${a}", "body: ${a}", "html: ${a}", "extra:", "  code: ${UNSET:7}"
    lines = [*parts, "locales:", "  no:", *(f"    {part}" for part in parts)]
    template = load_config(saved(YAML_TEMPLATE + "".join(f"  {x}\n" for x in lines))).templates[0]
    for text in (template, template.locales["no"]):
        assert (text.subject, text.body, text.html) == ("${a}",) * 3
        assert text.extra == {"code": "7"}


def test_an_empty_url_leaves_the_cache_out(saved):
    assert load_config(saved("cache: ${UNSET:}")).cache is None


def test_relative_paths_start_at_the_file(saved, monkeypatch):
    path = saved(f"database: sqlite:///d%20b/队列.db\n{YAML_SMTP}  pass: p\n  caFile: ca.pem")
    trustme.CA().cert_pem.write_to_path(path.parent / "ca.pem")
    monkeypatch.chdir(path.parent.parent)
    config = load_config(path.relative_to(path.parent.parent))
    assert config.database.get_secret_value() == f"sqlite:///{path.parent}/d%20b/队列.db"
    assert config.providers[0].ca_file == str(path.parent / "ca.pem")


def test_a_templates_attachment_is_read_from_beside_the_file(saved, refusal):
    path = saved(YAML_TEMPLATE + "  body: Hi\n  attachments: [{path: 条款.pdf, content_id: terms}]")
    assert "templates[0].attachments[0].path: the file cannot be read" in refusal(path)
    (path.parent / "条款.pdf").write_bytes(b"%PDF\xff")
    attachments = load_config(path).templates[0].attachments
    assert attachments == (Attachment("条款.pdf", b"%PDF\xff", content_id="terms"),)


@pytest.mark.parametrize("url", ["sqlite:////var/reach.db", "sqlite:///:memory:", "mysql://h/d"])
def test_other_database_urls_are_left_alone(saved, url):
    assert load_config(saved(f"database: '{url}'")).database.get_secret_value() == url


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)
)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.toml", "\npass = CANARY", "line 2, column 8). Text and times need straight quotes"),
        ("a.toml", "[dnd]\nstart = 9:00", 'as in start = "22:00"'),
        ("a.toml", 'ca_file = "C:\\CANARY"', "single quotes"),
        ("a.toml", 'a = "CANARY"\na = "CANARY"', "given twice"),
        ("a.toml", "a = " + "9" * 5000, "too many digits"),
        ("a.toml", '[queue]\nmax_attempts = "${UNSET}"', "max_attempts: the environment variable"),
        ("a.json", '{\n"pass": CANARY}', "not valid JSON: Expecting value (at line 2"),
        ("a.json", '{"dnd": {"end": "CANARY", "end": 2}}', "key end is given twice"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", '{"a": 1,}', "no comma before a closing bracket"),
        ("a.toml", "a = 1\nb =\u00a02", "Line 2 has a no-break"),
        ("a.json", "[]", "must hold keys"),
        ("a.yaml", "dnd:\n  end: CANARY\n  end: 2", "key end is given twice (at line 3)"),
        ("a.yaml", "a: 1\npass: *CANARY", "line 2"),
        ("a.yaml", "pass: !CANARY", "single quotes"),
        ("a.yaml", "pass: !!int CANARY", "tag"),
        ("a.yaml", "pass: !!python/name:os.getcwd ''", "not valid YAML"),
        ("a.yaml", "pass: CANARY: x", "line 1"),
        ("a.yaml", 'pass: "CANARY\na: 1', "quote on line 1 is never closed"),
        ("a.yaml", "dnd:\n\tend: CANARY", "not tabs"),
        ("a.yaml", "a: 1\nb: CANARY\x01", "line 2"),
        ("a.yaml", "a: 1\n---\nb: 2", "one document"),
        ("a.yaml", "a: &a [*a]", "nested too deeply"),
        ("a.yaml", ALIAS_BOMB, "too large"),
        ("a.yaml", YAML_TEMPLATE + "  body: {name}", "body: must be text (put quotes around it)"),
        ("a.yaml", "worker:\n  lease_ms: 60s", "worker.lease_ms: must be a whole number"),
        ("a.ini", "", ".toml, .yaml, .yml or .json"),
    ],
    ids=lambda value: value[:25],
)
def test_a_broken_file_gives_its_name_the_place_and_the_cause(saved, refusal, name, text, expected):
    path = saved(text, name)
    message = refusal(path)
    assert message.startswith(f"{path}: ")
    assert expected in message


@pytest.mark.parametrize("encoding", ["utf-16", "gbk"])
def test_another_encoding_is_refused_with_the_fix(saved, refusal, encoding):
    assert "Save the file as UTF-8" in refusal(saved("a: 示例科技", encoding=encoding))


def test_a_path_that_is_no_file_says_so(tmp_path, refusal):
    assert "no such file" in refusal(tmp_path / "reach.toml")
    (tmp_path / "reach.toml").mkdir()
    assert "cannot be read" in refusal(tmp_path / "reach.toml")


@pytest.mark.parametrize("written", ["delivery:", "delivery:\n  # allow: []", "delivery: ''"])
def test_a_bare_yaml_delivery_section_does_not_turn_the_guard_off(tmp_path, refusal, written):
    file = tmp_path / "reach.yaml"
    file.write_text(f"queue:\n{written}\n")
    assert "delivery has nothing under it (at line 2)" in refusal(file)
    for meant, guards in (("{}", True), ("null", False)):
        file.write_text(f"queue:\ndelivery: {meant}\n")
        assert (load_config(file).delivery is not None) == guards
