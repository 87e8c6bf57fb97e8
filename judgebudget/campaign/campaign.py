"""`Campaign`: a budget, a ledger and a policy."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.campaign import batch_files, commitments, editing, settings, views
from judgebudget.campaign.forecast import Forecast, forecast
from judgebudget.campaign.issuer import AttachedJudges, RequestIssuer
from judgebudget.campaign.ledger import Ledger
from judgebudget.campaign.outcomes import new_outcomes
from judgebudget.campaign.planning import money
from judgebudget.campaign.planning.planner import Planner
from judgebudget.campaign.planning.policies import Policy
from judgebudget.campaign.planning.requests import State
from judgebudget.campaign.running.runner import Runner, RunOptions, RunResult
from judgebudget.campaign.running.workers import clear_crashed_runs
from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.io.checks import not_negative, whole
from judgebudget.io.columns import Schema
from judgebudget.io.files import Source, open_table
from judgebudget.io.kinds import kind_of
from judgebudget.judges.protocol import Judge
from judgebudget.models.base import Model
from judgebudget.posterior.write import leave_out

type PathLike = str | os.PathLike[str]


class Campaign:
    """Spend a hard budget on judges, keeping every paid call in a ledger.

    Start one with `create` or resume one with `open`. Then either loop over `ask` and `tell`, or
    let `run` call the judges.

    Attributes
    ----------
    model : SystemModel, ScoreModel or BradleyTerry
    policy : TopK, MinError or Decide

    Examples
    --------
    >>> campaign = jb.Campaign.create(
    ...     None, items=["x", "y"], model=jb.ScoreModel(), policy=jb.MinError(),
    ...     costs={"mini": 1}, budget=4,
    ... )
    >>> requests = campaign.ask(1)
    >>> campaign.tell(requests.assign(score=3))
    1
    """

    def __init__(self, ledger: Ledger, planner: Planner | None = None) -> None:
        self._ledger = ledger
        self._issuer = RequestIssuer(ledger, planner or settings.rebuild(ledger))
        self.model = self._issuer.planner.model

    @property
    def policy(self) -> Policy:
        """What the campaign is to achieve."""
        return self._issuer.planner.policy

    @classmethod
    def create(
        cls,
        path: PathLike | None,
        *,
        items: Source | None = None,
        answers: Source | None = None,
        model: Model,
        policy: Policy,
        costs: Mapping[str, float],
        budget: float,
        random_seed: int | None = None,
        data: Source | None = None,
        max_calls: int | None = None,
    ) -> Self:
        """Start a campaign.

        Parameters
        ----------
        path : path or None
            The new ledger. None keeps it in memory.
        items : DataFrame or path
            The items, with their text and covariates.
        answers : DataFrame or path
            In place of items, several systems' answers: system, prompt and, for judges who read,
            text. The prompt is its text, or an id beside a column prompt_text.
        model, policy
            For answers, a `SystemModel` or a `BradleyTerry`, with any policy. For items, a
            `ScoreModel` with `MinError`, or a `BradleyTerry` with `TopK`.
        costs : mapping
            The price of a call to each judge that may be asked. It is what `ask` reserves, so give
            the most that a call can cost; plans follow the costs that are then told.
        budget : float
            The most to spend, in the prices' unit.
        random_seed : int, optional
            The same seed and answers give the same requests.
        data : DataFrame or path, optional
            Earlier scores or comparisons, or another campaign's ledger. They cost nothing, and
            their judges need no price.
        max_calls : int, optional
            A limit on calls, which lets a judge have the price 0.

        Returns
        -------
        Campaign
        """
        shown, table = settings.shown_table(items, answers)
        described = settings.describe(shown, table, model, policy, cls._earlier(data, table))
        if path is not None and callable(policy.rule):
            raise JudgeBudgetError("A ledger cannot store a rule of your own: use path=None.")
        if model.overrides("graph", "build"):
            warn("Calls are planned with the package's own graph; yours is used by `fit` alone.")
        limits = settings.checked_limits(budget, costs, max_calls)
        if kind_of(data) == "ledger":  # Its scores are answers to what its judges were told.
            with cls.open(data) as earlier:  # type: ignore[arg-type]
                described |= {
                    "seeded": True,
                    "judge_settings": earlier._ledger.get("judge_settings"),
                }
        ledger, planner = settings.start(described, table, model, policy, limits, random_seed)
        if path is not None:
            ledger = ledger.saved(Path(path).expanduser().resolve())
        return cls(ledger, planner)

    @classmethod
    def _earlier(cls, data: Any, table: pd.DataFrame) -> Any:
        """Return earlier data, from a ledger if they name one whose texts are still these."""
        if kind_of(data) != "ledger":
            return data
        with cls.open(data) as earlier:
            history = earlier._issuer.history()
            planner = earlier._issuer.planner
            commitments.changed_texts(planner, history, table)
            recorded = earlier.data()
            return planner.with_texts(recorded) if len(recorded) else None

    @classmethod
    def open(cls, path: PathLike) -> Self:
        """Resume a campaign from its ledger.

        Parameters
        ----------
        path : path

        Returns
        -------
        Campaign
        """
        return cls(Ledger.open(Path(path).expanduser().resolve()))

    def close(self) -> None:
        """Close the ledger. Everything is saved already."""
        self._ledger.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Campaign {self.policy}: spent {self.spent:g} of {self.budget:g}>"

    @property
    def budget(self) -> float:
        """The most that may be spent."""
        return self._ledger.account().budget / money.UNITS

    @property
    def spent(self) -> float:
        """The cost of all calls, failed ones and those of unknown outcome included."""
        return self._ledger.account().spent / money.UNITS

    @property
    def reserved(self) -> float:
        """The money held for requests that are out."""
        return self._ledger.account().reserved / money.UNITS

    @property
    def costs(self) -> dict[str, float]:
        """Each judge's listed price."""
        return {judge: units / money.UNITS for judge, units in self._ledger.get("costs").items()}

    @property
    def items(self) -> pd.DataFrame:
        """The items, or the answers."""
        self._issuer.refresh()
        return self._issuer.planner.items.copy()

    @property
    def retired(self) -> list[int]:
        """The positions in `items` of those that are out of the running."""
        self._issuer.refresh()
        return list(self._issuer.planner.retired)

    @property
    def groups(self) -> pd.Series | None:
        """Under ``TopK(by=...)``, each item's group."""
        self._issuer.refresh()
        return self._issuer.planner.group

    @property
    def stop_reason(self) -> str | None:
        """Why the last `ask` gave no request; None if it gave some."""
        return self._issuer.reason

    def raise_budget(self, budget: float) -> None:
        """Set a higher total budget.

        Parameters
        ----------
        budget : float
            The new total, not the increase.
        """
        with self._ledger.transaction():
            units = settings.checked_budget(budget, self._ledger.get("max_calls"))
            if units < self._ledger.account().budget:
                raise JudgeBudgetError(
                    f"The budget is {self.budget:g} and can only be raised, not set to {budget:g}."
                )
            self._ledger.set_budget(units)

    def resume_with(
        self,
        *,
        items: Source | None = None,
        answers: Source | None = None,
        model: Model,
        policy: Policy,
        costs: Mapping[str, float],
        budget: float,
        data: Source | None = None,
        max_calls: int | None = None,
    ) -> None:
        """Bring the campaign in line with the script or the files that describe it.

        New items, answers and judges are added, and those that are gone are retired until they
        come back. The budget, the prices and the limit on calls are taken over, and so is a
        new pair for `Decide`. Any other change is refused, with a message that names it.

        Parameters
        ----------
        items, answers, model, policy, costs, budget, data, max_calls
            As in `create`.
        """
        limits = settings.checked_limits(budget, costs, max_calls)
        shown, table = settings.shown_table(items, answers)
        described = settings.describe(shown, table, model, policy, self._earlier(data, table))
        with self._editing() as issuer:
            settings.refuse_other_campaign(self._ledger, described)
            self._ledger.put("max_calls", limits.max_calls)
            self.raise_budget(budget)
            editing.set_prices(issuer, limits.prices)
            present = editing.add_rows(issuer, shown, table)
            editing.set_rows(
                issuer, "absent", np.setdiff1d(np.arange(len(issuer.planner.items)), present)
            )
            editing.set_policy(issuer, policy)

    @contextmanager
    def _editing(self) -> Iterator[RequestIssuer]:
        """Make changes all together, or none of them if the campaign could not go on."""
        try:
            with self._ledger.transaction():
                self._issuer.refresh()
                yield self._issuer
                editing.settle(self._issuer)
        finally:
            self._issuer.refresh()

    def add(
        self,
        *,
        answers: Source | None = None,
        items: Source | None = None,
        costs: Mapping[str, float] | None = None,
        policy: Policy | None = None,
    ) -> None:
        """Bring in new systems, prompts, items or judges. Nothing paid for is asked again.

        Parameters
        ----------
        answers, items : DataFrame or path, optional
            As in `create`. Rows that the campaign has already may be among them, and come back
            into the running if they were retired. A text that was judged may not change.
        costs : mapping, optional
            New judges with their prices, or new prices.
        policy : Decide, optional
            The next pair to decide on.
        """
        with self._editing() as issuer:
            if answers is not None or items is not None:
                rows = editing.add_rows(issuer, *settings.shown_table(items, answers))
                for name in ("retired", "absent"):
                    editing.set_rows(issuer, name, np.setdiff1d(self._ledger.get(name) or [], rows))
            if costs is not None:
                prices = settings.checked_costs(costs, self._ledger.get("max_calls"))
                editing.set_prices(issuer, self._ledger.get("costs") | prices)
            if policy is not None:
                editing.set_policy(issuer, policy)

    def retire(self, name: str) -> None:
        """Take a system, an item, a judge or a prompt out of the running.

        It is asked about, or asked, no more, and is left out of the answer. Its verdicts stay in
        the ledger and, except for a prompt's, in the fit. Its open requests keep their reserve.

        Parameters
        ----------
        name : str
        """
        with self._editing() as issuer:
            editing.retire(issuer, str(name))

    def copy(self) -> Self:
        """Return a copy in memory, on which anything can be tried without touching the ledger.

        Returns
        -------
        Campaign
        """
        self._issuer.refresh()
        return type(self)(self._ledger.copy(), self._issuer.planner)

    def ask(self, n: int = 1, *, judge: str | None = None) -> pd.DataFrame:
        """Get requests to answer, and reserve their cost.

        Parameters
        ----------
        n : int
            The most requests to get. There are fewer at the end of one of `MinError`'s rounds, and
            none once the budget is spent or the goal is met; `stop_reason` says which.
        judge : str, optional
            Ask only this judge.

        Returns
        -------
        DataFrame
            Columns request_id, judge, for answers prompt, and item, system, or first and second.
        """
        n = min(whole(n, "n"), 10**7)
        with self._ledger.transaction():
            only = self._issuer.priced([] if judge is None else [judge])
            return self._issuer.frame(self._issuer.issue(n, AttachedJudges(only=only)))

    def ask_batch(
        self, path: PathLike, judges: Mapping[str, Judge], n: int = 1000, *, pending: bool = False
    ) -> pd.DataFrame:
        """Write requests as an OpenAI Batch input file, and reserve half of their worst case.

        Parameters
        ----------
        path : path
            The new file. Past the provider's 200 MB it goes on in NAME-2.jsonl and so on.
        judges : mapping
            One judge's name, to its `OpenAIJudge`. Pass it to `tell` too, with the results.
        n : int
            As in `ask`.
        pending : bool
            Write that judge's open requests again, and make no new ones.

        Returns
        -------
        DataFrame
            As from `ask`.
        """
        if len(judges) != 1:
            raise JudgeBudgetError(
                f"A batch file is for one judge: choose among {listing(judges)}."
            )
        file = Path(path).expanduser()
        if file.exists() or not file.parent.is_dir():
            raise JudgeBudgetError(f"{path} exists already, or its folder is missing.")
        with self._ledger.transaction():
            attached = replace(self._issuer.attach(judges), discount=batch_files.DISCOUNT)
            if pending:
                requests = self.pending()
                requests = requests[requests["judge"].isin(judges)]
            else:
                n = min(whole(n, "n"), batch_files.MOST_LINES)
                requests = self._issuer.frame(self._issuer.issue(n, attached))
            files = batch_files.contents(
                self._issuer, requests["request_id"].tolist(), judges, file
            )
        for target, content in files.items():
            target.write_bytes(content)
        if len(files) > 1:
            names = listing((file.name for file in files), 99)
            warn(f"The batch is too large for one file. Send all of {names}.")
        return requests

    def forecast(self, judges: Mapping[str, Judge] | None = None) -> Forecast:
        """Say what the rest of the campaign is likely to cost, without reserving or calling.

        A campaign over systems with a goal is rehearsed on simulated answers, for systems that
        differ by about a tenth of the scale. Any other spends its budget, or judges everything.

        Parameters
        ----------
        judges : mapping, optional
            As in `run`, so that they can estimate their cost.

        Returns
        -------
        Forecast
            With the fields likely, low and high, and everything for judging all that is left once.
        """
        return forecast(self._issuer, judges or {})

    def preview(self, n: int = 10, judges: Mapping[str, Judge] | None = None) -> pd.DataFrame:
        """Show the requests that would come next, without reserving or calling anything.

        Parameters
        ----------
        n : int
        judges : mapping, optional
            As in `run`, so that they can state their worst case.

        Returns
        -------
        DataFrame
            As from `ask`, with the cost that would be reserved.
        """
        issuer = self.copy()._issuer
        with issuer.ledger.transaction():
            attached = issuer.attach(judges) if judges else AttachedJudges()
            calls = issuer.issue(whole(n, "n"), attached)
        return issuer.frame(calls).assign(
            cost=np.array([call.cost for call in calls]) / money.UNITS
        )

    def tell(
        self,
        answers: Source,
        *,
        skip_blank: bool = False,
        encoding: str = "utf-8-sig",
        decimal: str | None = None,
        judges: Mapping[str, Judge] | None = None,
    ) -> int:
        """Record answers, in any order. If a row is bad, nothing is recorded.

        Parameters
        ----------
        answers : DataFrame or path
            Columns request_id, and score, or winner or p_first. An empty answer is a failed call.
            Optional: cost (the default is what was reserved), error, raw, input_tokens and
            output_tokens. The same answer twice does nothing; a different one is an error.
            An OpenAI Batch output or error file will do too.
        skip_blank : bool
            Leave a request open if its row has no answer, error or cost.
        encoding, decimal
            As in `read_scores`.
        judges : mapping, optional
            For a Batch file, as in `ask_batch`. Requests that it never ran are cancelled.

        Returns
        -------
        int
            The number of new outcomes.
        """
        with self._ledger.transaction():
            if batch_files.is_batch(answers):
                answers, unrun = batch_files.read(self._issuer, answers, judges)
                self._ledger.close_requests(unrun, State.CANCELLED)
            table = open_table(answers, Schema("answers"), encoding, decimal)
            outcomes = [] if table.frame.empty else new_outcomes(table, self._issuer, skip_blank)
            count = commitments.record(self._ledger, outcomes)
        if count and self._ledger.account().free < 0:
            warn(
                "Costs above their reservation, or answers to cancelled requests, took the total "
                f"to {self.spent + self.reserved:g}, above the budget of {self.budget:g}. They are "
                "recorded, and no more requests will be made."
            )
        return count

    def sheet(self, requests: pd.DataFrame) -> pd.DataFrame:
        """Add the texts to requests, and an empty column for the answers.

        Parameters
        ----------
        requests : DataFrame
            From `ask` or `pending`.

        Returns
        -------
        DataFrame
        """
        return views.sheet(self._issuer, requests)

    def pending(self) -> pd.DataFrame:
        """List the requests that are still out.

        Returns
        -------
        DataFrame
            As from `ask`.
        """
        rows = self._issuer.history().own(State.OPEN)
        return self._issuer.planner.frame(rows)

    def cancel(self, requests: pd.DataFrame | Iterable[int] | None = None) -> int:
        """Cancel open requests and release their money. A late answer is still taken.

        Parameters
        ----------
        requests : DataFrame or iterable of int, optional
            The requests or their ids. The default is all that are open and not being called.

        Returns
        -------
        int
            The number cancelled.
        """
        clear_crashed_runs(self._ledger)
        with self._ledger.transaction():
            ids = self._chosen(requests, State.OPEN) - self._ledger.in_flight().keys()
            self._ledger.close_requests(ids, State.CANCELLED)
        return len(ids)

    def withdraw(self, requests: pd.DataFrame | Iterable[int]) -> int:
        """Take back mistaken answers. Their cost stays, and the right answers can then be told.

        Parameters
        ----------
        requests : DataFrame or iterable of int
            The requests or their ids.

        Returns
        -------
        int
            The number withdrawn.
        """
        with self._ledger.transaction():
            ids = self._chosen(requests, State.ANSWERED, State.FAILED)
            self._ledger.withdraw(ids)
        return len(ids)

    def _chosen(self, requests: Any, *states: State) -> set[int]:
        """Return the ids of those of the requests, by default of all, that are in these states."""
        history = self._issuer.history()
        ids = set(history.own(*states)["id"].tolist())
        if requests is None:
            return ids
        given = list(requests["request_id"] if isinstance(requests, pd.DataFrame) else requests)
        unknown = [r for r in given if not (str(r).isdecimal() and 0 < int(r) <= len(history))]
        if unknown:
            raise JudgeBudgetError(f"{listing(unknown)} is no request of this campaign.")
        return ids & set(map(int, given))

    def run(
        self,
        judges: Mapping[str, Judge],
        *,
        workers: int = 4,
        executor: Executor | None = None,
        batch_size: int | None = None,
        retries: int = 3,
        backoff: float = 0.5,
        progressbar: bool = True,
        patience: float = 300,
    ) -> RunResult:
        """Ask, call the judges and tell, until the budget is spent or the goal is met.

        Ctrl-C, or SIGTERM, waits for the calls in flight, records them and returns.

        Parameters
        ----------
        judges : mapping
            A callable for each judge to use. It gets a `judges.Request`, and returns a score, a
            winner, P(first wins) or a `judges.Reply`. An exception is a failed, charged call.
        workers : int
            The most calls in flight.
        executor : concurrent.futures.Executor, optional
            Where calls run, such as a Dask client's ``get_executor()``. The default is threads.
        batch_size : int, optional
            Plan this many requests, and finish them all before planning more, so that a run can be
            replayed exactly. The default plans while calls are in flight, to keep workers busy.
        retries : int
            Further calls for a request that failed. Each is charged and recorded.
        backoff : float
            Seconds before the first retry; the wait then doubles.
        progressbar : bool
            Show the spend, in a terminal or a notebook.
        patience : float
            Seconds to wait for a judge who is rate-limited or down, before the run stops.

        Returns
        -------
        RunResult
            With the reason for stopping.
        """
        options = RunOptions(
            whole(workers, "workers"),
            None if batch_size is None else whole(batch_size, "batch_size"),
            whole(retries, "retries", 0),
            not_negative(backoff, "backoff"),
            not_negative(patience, "patience"),
        )
        with self._ledger.transaction():
            attached = self._issuer.attach(judges)
        return Runner(self._issuer, attached, executor, options).run(progressbar)

    def data(self) -> pd.DataFrame:
        """Return the earlier data and the answers.

        Returns
        -------
        DataFrame
            Tidy scores or comparisons, with each answer's request_id.
        """
        return views.data(self._issuer)

    def calls(self) -> pd.DataFrame:
        """Return every call, with its cost, tokens, raw reply and error.

        Returns
        -------
        DataFrame
            The status is answered, failed, withdrawn, deferred if it met a rate limit or an outage,
            or sent if the outcome is not known.
        """
        return views.calls(self._issuer)

    def status(self) -> pd.DataFrame:
        """Return each judge's requests, calls, spend and last error.

        Returns
        -------
        DataFrame
        """
        return views.status(self._issuer)

    def progress(self, points: int = 10) -> pd.DataFrame:
        """Refit at evenly spaced moments of the campaign.

        Parameters
        ----------
        points : int

        Returns
        -------
        DataFrame
            Columns spent, answers, and expected_error or expected_recall.
        """
        return views.progress(self._issuer, whole(points, "points"))

    def fit(
        self,
        method: str = "laplace",
        random_seed: int | None = None,
        *,
        model: Model | None = None,
        data: Source | None = None,
        only: Collection[str] = (),
        **options: Any,
    ) -> xr.DataTree:
        """Fit the model to all the data.

        Parameters
        ----------
        method, random_seed, **options
            As in the model's `fit`.
        model : Model, optional
            Another model of the same kind, for this fit alone.
        data : DataFrame or path, optional
            More scores or verdicts, such as people's labels, for this fit alone.
        only : collection of str, optional
            Use only these judges.

        Returns
        -------
        DataTree
        """
        recorded = self.data()
        if recorded.empty and data is None:
            raise JudgeBudgetError(
                "There is no answer yet, so a fit would only show the prior. See status()."
            )
        planner = self._issuer.planner
        model = model or self.model
        if data is not None and model is self.model:
            model = settings.for_more_data(model, planner.judges)
        table = views.for_a_fit(
            self._issuer, recorded, None if data is None else model.tidy(data), only
        )
        options |= {"method": method, "random_seed": random_seed, "judges": planner.judges}
        posterior = model.fit(planner.usable(table), planner.fit_items(), **options)
        leave_out(posterior, *views.left_out(self._issuer, recorded))
        return posterior

    def answer(self, posterior: xr.DataTree | None = None) -> pd.DataFrame:
        """Return the current answer.

        Parameters
        ----------
        posterior : DataTree, optional
            A result of `fit`. The default is a new Laplace fit.

        Returns
        -------
        DataFrame
            From `leaderboard`, `top_k` or `estimates`. Under EST-IVWE, the column ivwe is that
            method's estimate.
        """
        if posterior is None:
            method = "nuts" if self.model.overrides("graph", "build") else "laplace"
            posterior = self.fit(method, self._issuer.planner.seed)
        return self._issuer.planner.answer(posterior, self._issuer.history().where(State.ANSWERED))
