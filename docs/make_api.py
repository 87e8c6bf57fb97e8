"""Write api.md from the package's docstrings."""

import inspect
import textwrap
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from pathlib import Path
from types import ModuleType
from typing import Any

import griffe

import judgebudget as jb
from judgebudget import datasets, judges, plots
from judgebudget.allocation import published
from judgebudget.campaign.planning.policies import Policy
from judgebudget.models.base import Model

PAGE = Path(__file__).with_name("api.md")
MODULES = (jb, judges, plots, datasets, published)

# The names of the top level, by what they are for. A test fails for one that is not here.
AREAS = {
    "Reading": "read_systems read_scores read_comparisons read_items",
    "Models": "SystemModel ScoreModel BradleyTerry Prior priors fit_laplace load_posterior",
    "Systems": "leaderboard compare_systems gate with_direction sample_size next_labels",
    "Histories": "History trend",
    "Scores": "estimates allocate error_for_budget budget_for_error group_means compare_groups",
    "Comparisons": "top_k expected_recall next_pairs win_rates",
    "Checks": "diagnose assumptions compare_fits write_report",
    "Audits": "audit_judges audit_prompts audit_bias",
    "Campaigns": "Campaign TopK MinError Decide",
    "Errors": "JudgeBudgetError JudgeBudgetWarning",
}

# These classes' other methods are what the package calls, or what a subclass supplies.
ONLY_MEMBERS = {
    Model: ("build", "fit", "from_draws"),
    Policy: (),
    judges.OpenAIJudge: ("worst_cost",),
}

OPENING = """# API

<!-- `make docs` writes this page from the docstrings. Edit those. -->

The examples follow `import judgebudget as jb`, with NumPy as `np` and pandas as `pd`.
For the command line, use `judgebudget COMMAND --help`."""

# As in the source.
LINE_WIDTH = 100


def public_names(module: ModuleType) -> list[str]:
    """Return the classes and functions that a module offers."""
    own = [
        name
        for name, value in vars(module).items()
        if getattr(value, "__module__", "") == module.__name__ and not name.startswith("_")
    ]
    return [name for name in getattr(module, "__all__", own) if callable(getattr(module, name))]


def signature(name: str, value: Any) -> str:
    """Return a call with its defaults. The types are in the list of parameters."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    call = f"{name}{inspect.Signature(parameters)}"
    if len(call) > LINE_WIDTH:
        call = textwrap.fill(call, LINE_WIDTH, subsequent_indent="    ")
    return f"```text\n{call}\n```"


def entries(fields: list[Any]) -> Iterator[str]:
    """Yield parameters, attributes, results or errors as a list. Like ones share an item."""
    for (kind, text), alike in groupby(fields, lambda field: (field.annotation, field.description)):
        head = ", ".join(f"`{field.name}`" for field in alike if getattr(field, "name", ""))
        if kind:
            head = f"{head} *{kind}*".strip()
        yield f"- {head}: {' '.join(text.split())}".removesuffix(": ")


def sections(docstring: str) -> Iterator[str]:
    """Yield the parts of a NumPy docstring, in Markdown."""
    for section in griffe.Docstring(docstring).parse("numpy", warnings=False):
        kind = section.kind.value
        if kind == "text":
            yield section.value
        elif kind == "examples":
            for part, text in section.value:
                yield text if part.value == "text" else f"```pycon\n{text}\n```"
        elif kind == "admonition":
            yield f"**{section.title}**\n\n{section.value.description}"
        else:
            yield f"**{kind.capitalize()}**\n\n" + "\n".join(entries(section.value))


def members(cls: type) -> Iterator[tuple[str, Any]]:
    """Yield the methods and properties of a class that are for users, inherited ones too."""
    only = next((names for base, names in ONLY_MEMBERS.items() if issubclass(cls, base)), None)
    for name, member in inspect.getmembers(cls):
        if only is not None and name not in only:
            continue
        is_property = isinstance(member, property | cached_property)
        is_ours = inspect.isroutine(member) and "judgebudget" in str(inspect.getmodule(member))
        if (is_property or is_ours) and not name.startswith("_"):
            yield name, member


def describe(name: str, value: Any, level: int = 3, is_called: bool = True) -> Iterator[str]:
    """Yield the reference of one name: for a class with its members, for a function its result."""
    yield f"{'#' * level} {name}"
    is_error = inspect.isclass(value) and issubclass(value, Exception)
    if is_called and callable(value) and not is_error:
        yield signature(name, value)
    yield from sections(inspect.getdoc(value) or "")
    if inspect.isclass(value) and not is_error:
        for member_name, member in members(value):
            yield from describe(f"{name}.{member_name}", member, level + 1)
    elif inspect.isfunction(value) and level == 3:
        result = inspect.signature(value).return_annotation
        is_ours = inspect.isclass(result) and result.__module__.startswith("judgebudget")
        if is_ours and not any(result.__name__ in public_names(module) for module in MODULES):
            yield from describe(result.__name__, result, is_called=False)


def reference() -> str:
    """Return the whole page."""
    areas = {title: (jb, names.split()) for title, names in AREAS.items()}
    areas |= {module.__name__: (module, public_names(module)) for module in MODULES[1:]}
    index, body = ["| Area | Names |", "|---|---|"], []
    for title, (module, names) in areas.items():
        links = ", ".join(f"[`{name}`](#{name.lower()})" for name in names)
        index.append(f"| {title} | {links} |")
        body.append(f"## {title}")
        for name in names:
            body += describe(name, getattr(module, name))
    return "\n\n".join([OPENING, "\n".join(index), *body]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference())
