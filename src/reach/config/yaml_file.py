"""YAML without its guesses: `22:00`, `0123456` and `no` stay as they were typed."""

import re
from typing import Any

import yaml

from reach._util.validation import key_path
from reach.config.values import Unquoted
from reach.model.errors import config_error

_UNQUOTED_TAG = "!unquoted"


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise config_error(
                        f"the key {key_path([key.value])} is given twice "
                        f"(at line {key.start_mark.line + 1})."
                    )
                seen.add(key.value)
        return node

    def construct_document(self, node: yaml.Node) -> Any:
        for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
            # Null means no guard, and an empty section means one that allows nothing.
            if key.value == "delivery" and value.value == "":
                raise config_error(
                    f"delivery has nothing under it (at line {key.start_mark.line + 1}). Write "
                    "`delivery: {}` to let no message out, or remove the line to let all out."
                )
        return super().construct_document(node)


_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"(~|null|Null|NULL|)\Z"), None)
_Loader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile(r"<<\Z"), ["<"])
_Loader.add_implicit_resolver(_UNQUOTED_TAG, re.compile(""), None)
_Loader.add_constructor(_UNQUOTED_TAG, lambda _, node: Unquoted(node.value))


def parse_yaml(text: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f" (at line {mark.line + 1}, column {mark.column + 1})" if mark else ""
        raise config_error(f"not valid YAML{place}: {_cause(error)}.") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise config_error(f"not valid YAML (at line {line}): a control character.") from None
    except (ValueError, LookupError, AttributeError):
        raise config_error("not valid YAML: a value does not fit its !! tag.") from None


def _cause(error: yaml.MarkedYAMLError) -> str:
    problem = error.problem or ""
    if "'\\t'" in problem:
        return "indent with spaces, not tabs"
    if "single document" in (error.context or ""):
        return "the file must hold one document, so remove the --- line"
    if "end of stream" in problem and error.context_mark:
        return f"the quote on line {error.context_mark.line + 1} is never closed"
    # PyYAML's own wording can quote the value, which may be a password.
    return (
        "check the indentation, and put single quotes around text that holds ': ' "
        "or starts with a sign such as { * ! @ %"
    )
