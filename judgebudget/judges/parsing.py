"""Read the verdict or the score from a judge's words. Whatever is unclear is no value."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

# Each token of a reply, with the likeliest tokens in its place and their log probabilities.
type Tokens = Sequence[tuple[str, Sequence[tuple[str, float]]]]

PAIR_WORDS = {"a": 1.0, "b": 0.0, "tie": 0.5}
PASS_WORDS = {"pass": 1.0, "fail": 0.0}

_MARKUP = r"[ \t*_`\"'\[(]*"
_VERDICT_LABEL = re.compile(rf"\bverdict(?: is)?[*_\"]*\s*[:=]\s*{_MARKUP}|\[\[", re.IGNORECASE)
_SCORE_LABEL = re.compile(
    rf"\b(?:score|rating)(?: is)?[*_\"]*\s*[:=]\s*{_MARKUP}|\[\[", re.IGNORECASE
)
_SCORE = re.compile(r"(-?[0-9]+(?:\.[0-9]+)?)(?:\** ?(?:/|out of) ?([0-9]+))?")
# A verdict ends its sentence or line: "A or B", "7-8" and "7,5" are none.
_END = re.compile(r"[ \t*_`\"'\])}]*(?:$|[\r\n]|[.!;,](?:\s|$|[*_\"'])|\()|\]\]")
_THINKING = re.compile(r"(?s)\A.*</think(?:ing)?>|<think(?:ing)?>.*")
_FENCED = re.compile(r"(?sm)^[ \t]*(```|~~~).*?^[ \t]*\1")
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_OTHER_SCALE = re.compile(
    r"(?i)scale (?:of|from) (\d+) ?(?:to|-|–) ?(\d+)"
    r"|(\d+) ?(?:to|-|–) ?(\d+) scale"
    r"|(\d+)-point scale"
)
_JSON_FIELDS = ("verdict", "score")
_BEFORE_KEY, _BEFORE_VALUE = re.compile(r'\s*[{,]\s*(?=")'), re.compile(r"\s*:\s*")
_DECODER = json.JSONDecoder(strict=False)
_HEDGE = re.compile(r"(?i)[ *_]*[,;(][ ]*(?:or|maybe|perhaps|possibly|no,? wait|actually)\b")
_FINAL = re.compile(r"(?i)\b(?:final|overall|total)[\s*_]*$")
_END_OF_TURN = re.compile(r"\s*(?:<[^<>\s]+>)?\s*")


class Parsed(NamedTuple):
    """A value, and where it stands in the reply."""

    value: float
    span: tuple[int, int]


def _is_quoted(reply: str, label: re.Match[str], end: int, texts: Sequence[str]) -> bool:
    """Tell whether a verdict merely repeats words of a text under judgment."""
    start = reply.rfind("\n", 0, label.start()) + 1
    before = reply[start : label.start()]
    words = reply[label.start() : end]
    if before.lstrip().startswith(">"):
        return True
    # A reply that is one code block from end to end is the judge's own.
    fenced = (
        block for block in _FENCED.finditer(reply) if block.start() < label.start() < block.end()
    )
    block = next(fenced, None)
    if block and label.re.search(reply[: block.start()] + reply[block.end() :]):
        return True
    if not any(words in text for text in texts):
        return False
    in_quotes = (
        block or before.count('"') % 2 or before.count("`") % 2 or before.startswith(("    ", "\t"))
    )
    lead = reply[max(0, label.start() - 12) : label.start()]
    copied = bool(lead.strip()) and any(lead + words in text for text in texts)
    return bool(in_quotes or before.endswith(("'", "“", "‘")) or copied)


def _stated(
    reply: str, labels: re.Pattern[str], value: re.Pattern[str], texts: Sequence[str], first: bool
) -> re.Match[str] | None:
    """Return the value after the last label or the `first`, or that which is the whole reply."""
    candidates = [(label, value.match(reply, label.end())) for label in labels.finditer(reply)]
    candidates = [
        (label, match)
        for label, match in candidates
        if not (match and _is_quoted(reply, label, match.end(), texts))
    ]
    if not candidates:
        bare = value.match(reply, len(reply) - len(reply.lstrip(" \n\t\r*")))
        rest = reply[bare.end() :] if bare else ""
        return bare if not (rest.partition("\n")[0] if first else rest).strip(" \n\t\r*.") else None
    label, chosen = candidates[0 if first else -1]
    if not (chosen and _END.match(reply, chosen.end())):
        return None
    rivals = [
        other for other, match in candidates if match and match[1].lower() != chosen[1].lower()
    ]
    # Of two different values, one may be copied from an answer, or be the score of a part.
    if rivals and not first and any(reply[label.start() : chosen.end()] in text for text in texts):
        return None
    if rivals and value is _SCORE and not _is_final(reply, label):
        only_heading = _opens_line(reply, label) and not any(_opens_line(reply, r) for r in rivals)
        return chosen if only_heading else None
    if value is _SCORE and not (_opens_line(reply, label) or _is_final(reply, label)):
        # A score in passing, such as "perhaps score: 3", counts only if no other number follows.
        later = {*_NUMBER.findall(reply[chosen.end() :])} - {chosen[1]}
        return None if later else chosen
    return chosen


def _opens_line(reply: str, label: re.Match[str]) -> bool:
    return not reply[: label.start()].rpartition("\n")[2].strip(' \t*_#`{"')


def _is_final(reply: str, label: re.Match[str]) -> bool:
    return label[0] == "[[" or bool(_FINAL.search(reply[: label.start()]))


def without_thinking(reply: str) -> str:
    """Blank out a model's thinking, keeping the positions of all else."""
    return _THINKING.sub(lambda match: "\n" * len(match[0]), reply)


def _members(reply: str, start: int) -> tuple[dict[str, tuple[int, int]], int]:
    """Return where each value of the JSON object at `start` stands, and where the last one ends.

    They are decoded in turn, since the object may be cut short, and logprobs need the positions.
    """
    spans = {}
    end = start
    while before_key := _BEFORE_KEY.match(reply, end):
        try:
            name, end = _DECODER.raw_decode(reply, before_key.end())
            before_value = _BEFORE_VALUE.match(reply, end)
            if not before_value:
                break
            end = _DECODER.raw_decode(reply, before_value.end())[1]
        except (ValueError, RecursionError):
            break
        spans[name] = before_value.end(), end
    return spans, end


def json_field(reply: str) -> str | None:
    """Blank out all but the verdict or score of a JSON reply, keeping its position.

    Of several objects that differ, the last counts if it ends the reply, and otherwise none does.
    Return None if no object has such a field.
    """
    reply = without_thinking(reply)
    end = 0
    stated: list[tuple[str, tuple[int, int]]] = []
    is_last_stated = is_at_the_end = False
    while (start := reply.find("{", end)) >= 0:
        spans, after = _members(reply, start)
        fields = [(name, spans[name]) for name in _JSON_FIELDS if name in spans]
        if after > start:  # It is an object, and no stray brace.
            is_last_stated = bool(fields)
            is_at_the_end = not reply[after:].strip("}` \t\r\n")
        stated = stated + fields
        end = max(after, start + 1)
    if not stated:
        return None
    is_clear = is_at_the_end or len({reply[slice(*span)] for _, span in stated}) == 1
    if not (is_last_stated and is_clear):
        return ""
    name, (start, end) = stated[-1]
    return f"{name}:".rjust(start) + reply[start:end]


def parse_verdict(
    reply: str,
    texts: Sequence[str] = (),
    first: bool = False,
    words: Mapping[str, float] = PAIR_WORDS,
) -> Parsed | None:
    """Return the value of the word that is the verdict; None if there is none."""
    pattern = re.compile(
        rf"(?:(?:answer|assistant) )?({'|'.join(words)})", re.IGNORECASE | re.ASCII
    )
    match = _stated(without_thinking(reply), _VERDICT_LABEL, pattern, texts, first)
    if not match or _HEDGE.match(reply, match.end()):
        return None
    return Parsed(words[match[1].lower()], match.span(1))


def parse_score(
    reply: str, scale: tuple[float, float], texts: Sequence[str] = (), first: bool = False
) -> Parsed | None:
    """Return the score; None if there is none, or the reply names another scale or number."""
    reply = without_thinking(reply)
    match = _stated(reply, _SCORE_LABEL, _SCORE, texts, first)
    if (
        not match
        or not scale[0] <= float(match[1]) <= scale[1]
        or float(match[2] or scale[1]) != scale[1]
    ):
        return None
    # "7 (out of 100)" and "7, or maybe 8" are unclear; "7 (on a scale of 1 to 10)" is not.
    rest = re.split(r"[.!](?:\s|$)|[\r\n\"]", reply[match.end() :], maxsplit=1)[0]
    before = re.findall(r"(?i)out of (\d+)[^.\n]*$", reply[: match.start()])
    ends = [end for groups in _OTHER_SCALE.findall(reply) for end in groups if end]
    if any(float(number) not in scale for number in (*_NUMBER.findall(rest), *before, *ends)):
        return None
    return Parsed(float(match[1]), match.span(1))


def expected_value(
    reply: str, parsed: Parsed, tokens: Tokens, options: Mapping[str, float] | tuple[float, float]
) -> float | None:
    """Average the values that the verdict's token could have had; None if that is not known.

    `options` are the words for verdicts, or else the scale.
    """
    # Counted from the end, since a server may leave reasoning tokens out of the text.
    tail = reply[parsed.span[0] :].rstrip()
    seen = ""
    written = reply[slice(*parsed.span)].lower()
    for token, others in reversed(tokens):
        if not seen and _END_OF_TURN.fullmatch(token) and not tail.endswith(token.strip() or "\0"):
            continue
        seen = token + seen
        if len(seen.rstrip()) < len(tail):
            continue
        # Some tokenizers write 10 as 1 and 0. The choice was made at the first of them.
        if isinstance(options, tuple):
            split_ten = (written, _bare(token)) == ("10", "1") and options[1] == 10
        else:
            split_ten = False
        if not seen.rstrip().endswith(tail) or not (_bare(token) == written or split_ten):
            return None
        chances = [(_bare(text), math.exp(log)) for text, log in others]
        if isinstance(options, tuple):
            options = _scores([text for text, _ in chances], parsed.value, options)
        valid = [(options[text], chance) for text, chance in chances if text in options]
        total = sum(chance for _, chance in valid)
        return sum(value * chance for value, chance in valid) / total if total else None
    return None


def _bare(token: str) -> str:
    return token.strip(" \n\t*[]():.\"',").lower()


def _scores(texts: list[str], stated: float, scale: tuple[float, float]) -> dict[str, float]:
    """Return the score that each token stands for, or nothing if one could start several."""
    numbers = {text: float(text) for text in texts if _NUMBER.fullmatch(text)}
    by_digit = all(len(text) == 1 for text in numbers)
    for text, value in numbers.items():
        if value == stated:
            continue
        if by_digit and scale[1] == 10 and value == 1:  # 1 or 10: whichever is nearer to the score.
            numbers[text] = 10 if stated > 5.5 else 1
        elif (by_digit and 0 < 10 * value <= scale[1]) or (
            scale[1] - scale[0] <= 1 and value < scale[1]
        ):
            return {}
    return {text: value for text, value in numbers.items() if scale[0] <= value <= scale[1]}
