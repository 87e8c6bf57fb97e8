"""A question, a context or an answer as HTML that people can read, and in which nothing runs."""

import html
import json
import re
from typing import Any

from markdown_it import MarkdownIt

from judgebudget.masking import masked

# HTML is off, and a link or an image stays the text that it was written as.
_MARKDOWN = MarkdownIt("js-default", {"html": False, "breaks": True}).disable(
    ["link", "image", "autolink", "reference"]
)
_SPEAKER = re.compile(r"^(user|human|assistant|agent|ai|system|tool): ?", re.I | re.MULTILINE)
_INDENTED_LINE = re.compile(r"\n(?:\t| {2})")


def as_html(text: str) -> str:
    """Show a dialogue by its turns, JSON and code with their indentation, and else Markdown."""
    text = masked(text)
    document = _json_of(text)
    turns = _turns_of_messages(document) or _turns_of_transcript(text)
    if turns:
        return "".join(
            f'<div class="turn"><div class="speaker">{html.escape(speaker)}</div>{_prose(words)}'
            "</div>"
            for speaker, words in turns
        )
    if document is None:
        return _prose(text)
    if "\n" in text.strip():  # Its author has laid it out.
        return _preformatted(text)
    return _preformatted(json.dumps(document, indent=2, ensure_ascii=False))


def _json_of(text: str) -> list[Any] | dict[str, Any] | None:
    if not text.lstrip().startswith(("[", "{")):
        return None
    try:
        document = json.loads(text)
        json.dumps(document, ensure_ascii=False).encode()  # Half a surrogate pair has no UTF-8.
    except (ValueError, RecursionError):
        return None
    return document


def _turns_of_messages(document: Any) -> list[tuple[str, str]]:
    """Return each speaker and their words, if the JSON is chat messages and nothing else."""
    if not isinstance(document, list):
        return []
    turns = []
    for message in document:
        if not isinstance(message, dict) or not isinstance(message.get("role"), str):
            return []
        words = message.get("content")
        rest = {name: part for name, part in message.items() if part and name != "role"}
        if rest.keys() != {"content"} or not isinstance(words, str):  # As with calls to tools.
            words = f"```\n{json.dumps(rest, indent=2, ensure_ascii=False)}\n```"
        turns.append((message["role"], words))
    return turns


def _turns_of_transcript(text: str) -> list[tuple[str, str]]:
    """Return the same for a text whose lines begin as in "user: Hello"."""
    before, *parts = _SPEAKER.split(text)
    return [] if before.strip() else list(zip(parts[::2], parts[1::2]))


def _prose(text: str) -> str:
    """Render Markdown, unless it would drop the indentation of code that has no fence."""
    tokens = _MARKDOWN.parse(text)
    if any(token.type == "inline" and _INDENTED_LINE.search(token.content) for token in tokens):
        return _preformatted(text)
    return _MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {})


def _preformatted(text: str) -> str:
    return f"<pre>{html.escape(text)}</pre>"
