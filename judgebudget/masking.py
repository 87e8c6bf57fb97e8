"""Keep API keys out of what is shown or stored."""

import hashlib
import re

# The shapes that providers publish. In JSON, a key may follow an escaped line break.
_KEY = re.compile(
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))(?:"
    r"[srp]k[-_](?=[\w-]*[0-9A-Z])[\w-]{16,}|sk-[a-z]{20,}|gh[pousr]_\w{16,}|github_pat_\w{20,}"
    r"|(?:glpat-|xox[abprs]-|AIza)[\w-]{16,}|(?:hf_|gsk_|xai-|pplx-|r8_)[A-Za-z0-9]{20,}"
    r"|A[KS]IA[0-9A-Z]{16}|eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]{10,}|(?<=Bearer )[\w.~+/-]{20,}=*)",
    re.ASCII,
)


def masked(text: str) -> str:
    """Replace each key by a mark. Four digits of its hash keep two ids that hold keys apart."""
    return _KEY.sub(lambda key: f"(key {hashlib.sha256(key[0].encode()).hexdigest()[:4]})", text)
