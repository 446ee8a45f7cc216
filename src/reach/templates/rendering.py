"""Turns a template and variables into text."""

import html
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote

from reach._util.slow_work import leave_loop
from reach._util.validation import key_path
from reach.model.errors import ErrorCode, ReachError, invalid_argument
from reach.model.message import MAX_MESSAGE_BYTES, Rendered
from reach.model.template import Template, Variant

_PARTS = ("subject", "body", "html")
_LONGEST_CACHED_TEXT = 256 * 1024
_MOST_LEVELS = 32
# Wider than a name, because `\w` leaves out the vowel signs of Hindi, Thai and other scripts.
_CANDIDATE = r"[\w\x80-\U0010ffff]++"
_PLACEHOLDER = re.compile(rf"\{{\{{({_CANDIDATE})\}}\}}|\{{({_CANDIDATE})\}}")
_LONGEST_FILLED_ON_LOOP = 256 * 1024
_UNCARRIABLE = re.compile(r"[\x00\ud800-\udfff]")


def render(
    template: Template,
    variables: Mapping[str, Any] | None,
    locale: str | None = None,
    *,
    skip: Collection[str] = (),
) -> Rendered:
    """Fill in the template. The parts named in `skip` need no variables and come back empty."""
    sources = _localized_sources(template, locale, skip)
    if template.engine == "jinja":
        from reach.templates import jinja

        parts, missing = jinja.render_parts(template.name, sources, variables or {})
    else:
        parts, missing = _fill_parts(sources, variables or {})
    if missing:
        raise missing_variables(f"Template {template.name!r}", missing)
    return Rendered(parts.get("subject"), parts.get("body", ""), parts.get("html"))


class PreparedText:
    """`render` for one locale, several times quicker when the variables are all strings."""

    def __init__(self, template: Template, locale: str) -> None:
        self._template, self._locale = template, locale
        self._patterns: dict[str, str] = {}
        self._safe_length = -1  # of all values together; up to it, no result can be too large
        if template.engine != "jinja":
            text_bytes, uses = 0, 1
            for part, source in _localized_sources(template, locale).items():
                parsed = _parse(source)
                self._patterns[part] = "".join(
                    f"%({piece})s" if position % 2 else piece.replace("%", "%%")
                    for position, piece in enumerate(parsed.pieces)
                )
                text_bytes += parsed.text_bytes
                uses += sum(parsed.uses.values())
            self._safe_length = (MAX_MESSAGE_BYTES - text_bytes) // (uses * len("&quot;"))

    def render(self, variables: Mapping[str, Any]) -> tuple[str | None, str, str | None]:
        """The subject, the body and the HTML."""
        values = variables.values()
        all_text = set(map(type, values)) <= {str}
        length = sum(map(len, values if all_text else (v for v in values if type(v) is str)))
        if length > _LONGEST_FILLED_ON_LOOP:
            leave_loop()
        if all_text and length <= self._safe_length:
            subject, markup = self._patterns.get("subject"), self._patterns.get("html")
            try:
                return (
                    subject and subject % variables,
                    self._patterns.get("body", "") % variables,
                    markup and markup % {name: html.escape(v) for name, v in variables.items()},
                )
            except KeyError:
                pass  # `render` names every missing variable
        text = render(self._template, variables, self._locale)
        return text.subject, text.body, text.html


def fill(text: str, variables: Mapping[str, Any] | None) -> str:
    """Fill in simple placeholders, escaping nothing."""
    if "{" not in text:
        return text
    parts, missing = _fill_parts({"body": text}, variables or {})
    if missing:
        raise missing_variables("The template", missing)
    return parts["body"]


def variant_extra(template: Template, locale: str | None) -> dict[str, Any] | None:
    """The template's `extra`, with that of the locale's variant on top."""
    variant = _variant(template, locale)
    if variant is None or variant.extra is None:
        return None if template.extra is None else dict(template.extra)
    return {**(template.extra or {}), **variant.extra}


def with_filled_url(
    template: Template, extra: Mapping[str, Any], variables: Mapping[str, Any]
) -> dict[str, Any]:
    """`extra` for an inbox, whose `url` may hold placeholders, or Jinja in a Jinja template."""
    if not isinstance(url := extra.get("url"), str):
        return dict(extra)
    if template.engine != "jinja" or not ("{{" in url or "{%" in url):
        return {**extra, "url": fill(url, variables)}
    from reach.templates import jinja

    parts, missing = jinja.render_parts(template.name, {"extra.url": url}, variables)
    if missing:
        raise missing_variables(f"Template {template.name!r}", missing)
    return {**extra, "url": parts["extra.url"]}


def check_template(template: Template) -> None:
    """Refuse a template that no variables could make usable."""
    try:
        _check_contents(template)
    except ValueError as problem:
        raise invalid_argument(f"Template {template.name!r}, {problem}.") from None


def _check_contents(template: Template) -> None:
    for key, value in template.model_dump(exclude_none=True).items():
        # A variant's `extra` starts two levels further down.
        _check_carriable(value, key, _MOST_LEVELS + (2 if key in ("locales", "fallback") else 0))
    if len({_locale_tag(locale) for locale in template.locales}) < len(template.locales):
        raise ValueError("locales: one locale is given twice, in different spellings")
    for location, source in text_sources(template):
        try:
            if _byte_length(source) > MAX_MESSAGE_BYTES:
                raise ValueError("is over 25 MiB")
            if template.engine == "jinja":
                from reach.templates import jinja

                jinja.check_source(source, location[-1])
        except ValueError as problem:
            raise ValueError(f"{key_path(location)}: {problem}") from None


def _check_carriable(value: Any, key: str, levels_left: int) -> None:
    if isinstance(value, str) and _UNCARRIABLE.search(value):
        raise ValueError(f"{key}: remove the NUL character or lone surrogate")
    if isinstance(value, dict | list | tuple):
        if not levels_left:
            raise ValueError(f"{key}: is nested more than {_MOST_LEVELS} levels deep")
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_carriable(item, key, levels_left - 1)


def text_sources(template: Template) -> Iterator[tuple[tuple[str, ...], str]]:
    texts: dict[tuple[str, ...], Template | Variant] = {(): template}
    texts.update({("locales", locale): variant for locale, variant in template.locales.items()})
    for location, text in texts.items():
        for part in _PARTS:
            if (source := getattr(text, part)) is not None:
                yield (*location, part), source


def _locale_tag(locale: str) -> str:
    """`zh_CN.UTF-8` becomes `zh-cn-`. The last dash keeps `fi` from matching `fil`."""
    return locale.partition(".")[0].strip().lower().replace("_", "-") + "-"


def _variant(template: Template, locale: str | None) -> Variant | None:
    name = variant_name(template, locale)
    return None if name is None else template.locales[name]


def variant_name(template: Template, locale: str | None) -> str | None:
    """The key in `locales` that suits the locale best."""
    if not template.locales:
        return None
    wanted = _locale_tag(locale or template.locale or "")
    matches = [name for name in template.locales if wanted.startswith(_locale_tag(name))]
    return max(matches, key=_locale_tag) if matches else None


def _localized_sources(
    template: Template, locale: str | None, skip: Collection[str] = ()
) -> dict[str, str]:
    text = _variant(template, locale) or template
    subject = template.subject if text.subject is None else text.subject
    return {
        part: source
        for part, source in (("subject", subject), ("body", text.body), ("html", text.html))
        if source is not None and part not in skip
    }


def missing_variables(owner: str, names: Iterable[str]) -> ReachError:
    listed = ", ".join(dict.fromkeys(names))
    return ReachError(
        ErrorCode.TEMPLATE_RENDER_FAILED,
        f"{owner} is missing variables: {listed}. Give each a value in vars.",
    )


class _Parsed(NamedTuple):
    pieces: list[str]
    """Text at the even positions, variable names at the odd ones."""
    uses: dict[str, int]
    text_bytes: int


def _parse(source: str) -> _Parsed:
    pieces: list[str] = []
    uses: dict[str, int] = {}
    text: list[str] = []
    position = 0
    for match in _PLACEHOLDER.finditer(source):
        name = match[1] or match[2]
        if not f"_{name}".isidentifier():
            continue
        text.append(source[position : match.start()])
        position = match.end()
        if match[1]:
            text.append(f"{{{name}}}")
        else:
            pieces += ("".join(text), name)
            uses[name] = uses.get(name, 0) + 1
            text.clear()
    pieces.append("".join(text) + source[position:])
    return _Parsed(pieces, uses, sum(map(_byte_length, pieces[::2])))


_parse_cached = lru_cache(maxsize=1024)(_parse)


def _fill_parts(
    sources: Mapping[str, str], variables: Mapping[str, Any]
) -> tuple[dict[str, str], list[str]]:
    """The finished parts, and the names of the variables that were missing."""
    parts = {}
    missing = []
    size = 0
    for part, source in sources.items():
        parse = _parse_cached if len(source) <= _LONGEST_CACHED_TEXT else _parse
        pieces, uses, text_bytes = parse(source)
        size += text_bytes
        values = {}
        for name, count in uses.items():
            value = variables.get(name)
            if value is None:
                value = _urlencoded(name, variables)
            if value is None:
                missing.append(name)
            elif size <= MAX_MESSAGE_BYTES:
                text = value if type(value) is str else _as_text(name, value)
                if part == "html" and len(text) <= MAX_MESSAGE_BYTES:
                    text = html.escape(text)
                values[name] = text
                size += count * (len(text) if text.isascii() else _byte_length(text))
        if size > MAX_MESSAGE_BYTES:
            raise invalid_argument("The rendered message would be over 25 MiB. Send less text.")
        if not missing:
            filled = pieces.copy()
            filled[1::2] = [values[name] for name in pieces[1::2]]
            parts[part] = "".join(filled)
    return parts, missing


def _urlencoded(name: str, variables: Mapping[str, Any]) -> str | None:
    """`{email_urlencoded}`. It is spelled as a name because any other brace stands for itself."""
    value = variables.get(name.removesuffix("_urlencoded"))
    return None if value is None else quote(_as_text(name, value), safe="", errors="replace")


def _as_text(name: str, value: Any) -> str:
    try:
        return str(value)
    except (ValueError, RecursionError):
        raise invalid_argument(f"The variable {name} is too large to write as text.") from None


def _byte_length(text: str) -> int:
    if text.isascii() or len(text) > MAX_MESSAGE_BYTES:
        return len(text)
    return len(text.encode(errors="surrogatepass"))
