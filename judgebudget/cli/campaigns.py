"""The commands that work on a campaign: run, status, ask, tell and cancel."""

from argparse import Namespace

import judgebudget as jb
from judgebudget.campaign.runner import INTERRUPTED
from judgebudget.cli import say, show
from judgebudget.cli.config import open_campaign, read_config
from judgebudget.data.export import printable
from judgebudget.registry import JOBS


def _status(campaign: jb.Campaign, with_answer: bool = True) -> None:
    print(f"Spent {campaign.spent:g} of {campaign.budget:g}; {campaign.reserved:g} is reserved.\n")
    judges = campaign.status()
    errors = judges.pop("last_error")
    show.table("Requests and calls", judges)
    for judge, error in errors[errors != ""].items():
        show.paragraph(f"Last error of {judge}: {error}")
    if not with_answer:
        return
    if campaign.data().empty:
        print("There is no answer yet.")
        return
    posterior = campaign.fit(random_seed=0)
    command = JOBS[campaign.model.job].part("command")
    command.describe_answer(posterior, campaign.answer(posterior), **vars(campaign.policy))


def run(options: Namespace) -> int:
    """Start or resume a campaign with its judges."""
    config = read_config(options.file)
    if not config.judges and not options.dry_run:
        raise jb.JudgeBudgetError(
            "No judge has a model and base_url to call. Use `ask` and `tell` for people."
        )
    with config.campaign(in_memory=options.dry_run) as campaign:
        if options.dry_run:
            requests = campaign.preview(10, config.judges)
            show.table("The first requests, with their worst-case cost", requests, index=False)
            print(
                f"They cost at most {requests['cost'].sum():g}, of "
                f"{campaign.budget - campaign.spent:g} left. Nothing was called."
            )
            return 0
        result = campaign.run(config.judges, **config.run)
        print(f"Stopped: {printable(result.reason, 500)}")
        _status(campaign, result.completed)
    if result.reason == INTERRUPTED:
        return 130
    if result.failed and not result.answered and result.completed:
        raise jb.JudgeBudgetError("Every request of this run failed.")
    return 0 if result.completed else 1


def status(options: Namespace) -> None:
    """Show the spend, the failures by judge and the current answer."""
    with open_campaign(options.file) as campaign:
        _status(campaign)


def ask(options: Namespace) -> None:
    """Export requests with their texts, and an empty column for the answer."""
    out = options.out
    if out and (out.exists() or not out.parent.is_dir()):
        raise jb.JudgeBudgetError(
            f"{out} exists already, and may hold answers, or its folder is missing."
        )
    toml = options.file.suffix == ".toml"
    with read_config(options.file).campaign() if toml else open_campaign(options.file) as campaign:
        requests = campaign.pending() if options.pending else campaign.ask(options.n)
        if requests.empty:
            say("no requests", campaign.stop_reason or "none is open")
            return
        show.export(campaign.sheet(requests), out)
    if out:
        print(f"Wrote {len(requests):,} requests to {out}.")


def tell(options: Namespace) -> None:
    """Record the answers in a file."""
    with open_campaign(options.file) as campaign:
        count = campaign.tell(
            options.answers, skip_blank=True, encoding=options.encoding, decimal=options.decimal
        )
        print(
            f"Recorded {count:,} new outcomes. Spent {campaign.spent:g} of "
            f"{campaign.budget:g}; {len(campaign.pending()):,} requests are open."
        )


def cancel(options: Namespace) -> None:
    """Cancel open requests."""
    with open_campaign(options.file) as campaign:
        print(f"Cancelled {campaign.cancel(options.ids or None):,} requests.")
