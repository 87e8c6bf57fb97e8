"""What --help opens with, and the heading that each flag is under."""

import textwrap

from judgebudget.render.formats import FILE_FORMATS

# The main help has the one under "".
EXAMPLES = {
    "": "leaderboard eval.csv --report report.html",
    "gate": "gate old=main.jsonl new=pr.jsonl --new new --old old --margin 0.02",
    "leaderboard": "leaderboard eval.csv --report report.html",
    "label": "label traces.jsonl -n 60 --rubric rubric.md -o label.html",
    "compare": "compare eval.csv new old --margin 0.02",
    "audit": "audit eval.csv --report audit.html",
    "record": "record history main.jsonl --name v1",
    "trend": "trend history --margin 0.02 --report trend.html",
    "rank": "rank votes.csv --k 5 --items answers.csv --covariates length",
    "score": "score pilot.csv --scale 1 5 --costs mini=0.001 --budget 20",
    "report": "report votes.csv --compare -o report.html",
    "run": "run campaign.toml --dry-run",
    "status": "status campaign.toml",
    "ask": "ask campaign.toml -n 20 -o requests.csv",
    "tell": "tell campaign.toml requests.csv",
    "cancel": "cancel campaign.toml 12 13",
    "withdraw": "withdraw campaign.toml 12",
}
# For the line of usage. Any other command takes one FILE.
POSITIONALS = {
    **dict.fromkeys(("gate", "leaderboard", "label", "audit"), "FILE..."),
    "compare": "FILE... NEW OLD",
    "record": "FILE [RUN...]",
    "tell": "FILE ANSWERS...",
    "cancel": "FILE [ID...]",
    "withdraw": "FILE ID...",
}
SECTIONS = {
    "The question": (
        "--new --old --margin --at-least --at-most --confidence --by --k --elo --criterion "
        "--lower-is-better --higher-is-better --threshold --repeats --measure --prompts"
    ),
    "What may pass": "--allow-undecided --advisory --candidates --max-missing --accept --failed-as",
    "What to record": (
        "--name --system --judged-again --labels --commit --keep --pin --withdraw --answers"
    ),
    "What to ask or label next": (
        "--next --n --next-csv --plan-csv --next-label-studio --next-page --rubric --ask --raters "
        "--rule --costs --budget --target-error --p --pending --batch --dry-run"
    ),
    "Output": " ".join(f"--{name}" for name in FILE_FORMATS)
    + " --report --out --json --junit --csv --save --compare --pointwise --contexts --no-texts",
    "Reading the files": "--items --column --judge --criteria --failed --map --encoding --decimal",
    "The model": (
        "--reference --no-reference --scale --covariates --features --likelihood --judges-agree "
        "--same-calibration --no-position --method --seed"
    ),
}
# The width of a small terminal, less argparse's margin.
_WIDTH = 78


def opening(summary: str, command: str) -> str:
    """Return a command's example, and then what it does."""
    sentence = textwrap.fill(f"{summary[0].upper()}{summary[1:]}.", _WIDTH)
    return f"Example:\n  judgebudget {EXAMPLES[command]}\n\n{sentence}"
