"""The commands that work on a campaign: run, status, ask, tell, cancel and withdraw."""

import warnings
from argparse import Namespace
from collections.abc import Mapping

import judgebudget as jb
from judgebudget.campaign.batch_files import is_batch
from judgebudget.campaign.running.runner import INTERRUPTED
from judgebudget.cli.config import open_campaign, read_config
from judgebudget.cli.messages import say
from judgebudget.errors import FailedBatchWarning
from judgebudget.io.checks import one_of
from judgebudget.io.export import export
from judgebudget.judges.protocol import Judge
from judgebudget.render import summary
from judgebudget.render.document import Paragraph, Table
from judgebudget.render.formats.text import show
from judgebudget.wording import printable


def _show_spend(campaign: jb.Campaign) -> None:
    judges = campaign.status()
    errors = judges.pop("last_error")
    show(
        Paragraph(
            f"Spent {campaign.spent:g} of {campaign.budget:g}; {campaign.reserved:g} is reserved."
        ),
        Table(judges, "Requests and calls", most=len(judges)),
        *(Paragraph(f"Last error of {judge}: {error}") for judge, error in errors.items() if error),
    )


def _show_answer(campaign: jb.Campaign) -> None:
    if campaign.data().empty:
        print("There is no answer yet.")
        return
    posterior = campaign.fit(random_seed=0)
    show(*summary.of_fit(posterior, campaign.answer(posterior), campaign.policy.top))


def _show_dry_run(campaign: jb.Campaign, judges: Mapping[str, Judge]) -> None:
    requests = campaign.preview(10, judges)
    show(Table(requests, "The first requests, with their worst-case cost", index=False))
    print(
        f"They cost at most {requests['cost'].sum():g}, of "
        f"{campaign.budget - campaign.spent:g} left. Nothing was called."
    )
    cost = campaign.forecast(judges)
    outlook = f"The whole job is likely to cost {cost.likely:.3g}"
    if cost.low < cost.high:
        outlook += (
            f" ({cost.low:.3g} to {cost.high:.3g} in simulated rehearsals with systems about a "
            "tenth of the scale apart; closer ones cost more)"
        )
    show(Paragraph(f"{outlook}. Judging everything once would cost {cost.everything:.3g}."))


def run(options: Namespace) -> int:
    """Start or resume a campaign with its judges."""
    config = read_config(options.file)
    if not config.judges and not options.dry_run:
        raise jb.JudgeBudgetError(
            "No judge has a model and base_url to call. Use `ask` and `tell` for people."
        )
    with config.campaign(in_memory=options.dry_run) as campaign:
        if options.dry_run:
            _show_dry_run(campaign, config.judges)
            return 0
        result = campaign.run(config.judges, **config.run)
        print(f"Stopped: {printable(result.reason, 500)}")
        _show_spend(campaign)
        if result.completed:
            _show_answer(campaign)
    if result.reason == INTERRUPTED:
        return 130
    if result.failed and not result.answered and result.completed:
        raise jb.JudgeBudgetError("Every request of this run failed.")
    return 0 if result.completed else 1


def status(options: Namespace) -> None:
    """Show the spend, the failures by judge and the current answer."""
    with open_campaign(options.file) as campaign:
        _show_spend(campaign)
        _show_answer(campaign)


def ask(options: Namespace) -> None:
    """Export requests with their texts, and an empty column for the answer."""
    out = options.out
    if out and (out.exists() or not out.parent.is_dir()):
        raise jb.JudgeBudgetError(
            f"{out} exists already, and may hold answers, or its folder is missing."
        )
    config = read_config(options.file) if options.file.suffix == ".toml" else None
    if options.batch and not (config and config.judges and out):
        raise jb.JudgeBudgetError(
            "--batch needs a campaign.toml with a judge's model, and -o FILE.jsonl."
        )
    with config.campaign() if config else open_campaign(options.file) as campaign:
        if config and options.batch:
            names = list(config.judges)
            if options.judge:
                names = [one_of(options.judge, "judge", names)]
            requests = campaign.ask_batch(
                out, {n: config.judges[n] for n in names}, options.n, pending=options.pending
            )
        else:
            if options.pending:
                requests = campaign.pending()
            else:
                requests = campaign.ask(options.n, judge=options.judge)
        if requests.empty:
            say("no requests", campaign.stop_reason or "none is open")
            return
        if not options.batch:
            export(campaign.sheet(requests), out)
    if out:
        print(f"Wrote {len(requests):,} requests to {out}.")


def tell(options: Namespace) -> None:
    """Record the answers in some files."""
    with open_campaign(options.file) as campaign:
        batch = options.file.suffix == ".toml" and any(map(is_batch, options.answers))
        reading = {
            "encoding": options.encoding,
            "decimal": options.decimal,
            "judges": read_config(options.file).judges if batch else None,
        }
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", jb.JudgeBudgetWarning)
            count = sum(campaign.tell(file, skip_blank=True, **reading) for file in options.answers)
        for warning in caught:
            say("warning", warning.message)
        print(
            f"Recorded {count:,} new outcomes. Spent {campaign.spent:g} of "
            f"{campaign.budget:g}; {len(campaign.pending()):,} requests are open."
        )
    if sum(warning.category is FailedBatchWarning for warning in caught) == len(options.answers):
        raise jb.JudgeBudgetError("Every request of this batch failed.")


def cancel(options: Namespace) -> None:
    """Cancel open requests."""
    with open_campaign(options.file) as campaign:
        print(f"Cancelled {campaign.cancel(options.ids or None):,} requests.")


def withdraw(options: Namespace) -> None:
    """Take back mistaken answers."""
    with open_campaign(options.file) as campaign:
        print(f"Withdrew {campaign.withdraw(options.ids):,} answers. Their cost stays.")
