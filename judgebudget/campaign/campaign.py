"""`Campaign`: a budget, a ledger and a policy."""

import os
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.campaign import money, stored, tables
from judgebudget.campaign.answers import new_outcomes
from judgebudget.campaign.issuer import AttachedJudges, RequestIssuer
from judgebudget.campaign.ledger import Call, Ledger, State
from judgebudget.campaign.policies import Policy
from judgebudget.campaign.runner import Runner, RunResult, clear_crashed_runs
from judgebudget.campaign.setup import Setup
from judgebudget.data.checks import positive, whole
from judgebudget.data.columns import Schema
from judgebudget.data.files import Source, open_table
from judgebudget.errors import JudgeBudgetError, listing, warn
from judgebudget.judges.protocol import Judge
from judgebudget.models.base import Model

type PathLike = str | os.PathLike[str]


class Campaign:
    """Spend a hard budget on judges, keeping every paid call in a ledger.

    Start one with `create` or resume one with `open`. Then either loop over `ask` and `tell`, or
    let `run` call the judges.

    Attributes
    ----------
    model : ScoreModel or BradleyTerry
    policy : MinError or TopK

    Examples
    --------
    >>> campaign = jb.Campaign.create(
    ...     None, items=["x", "y"], model=jb.ScoreModel(), policy=jb.MinError(),
    ...     costs={"mini": 1}, budget=4,
    ... )
    >>> while len(requests := campaign.ask(2)):
    ...     count = campaign.tell(requests.assign(score=3))
    """

    def __init__(self, ledger: Ledger, setup: Setup | None = None) -> None:
        setup = setup or stored.rebuild({name: ledger.get(name) for name in stored.NAMES})
        self._ledger, self._issuer = ledger, RequestIssuer(ledger, setup)
        self.model, self.policy = setup.model, setup.policy

    @classmethod
    def create(
        cls,
        path: PathLike | None,
        *,
        items: Source,
        model: Model,
        policy: Policy,
        costs: Mapping[str, float],
        budget: float,
        random_seed: int | None = None,
        data: Source | None = None,
    ) -> Self:
        """Start a campaign.

        Parameters
        ----------
        path : path or None
            The new ledger. None keeps it in memory.
        items : DataFrame or path
            The items, with their text and covariates.
        model, policy
            A `ScoreModel` with `MinError`, or a `BradleyTerry` with `TopK`.
        costs : mapping
            The price of a call to each judge that may be asked. It is what `ask` reserves, so give
            the most that a call can cost; plans follow the costs that are then told.
        budget : float
            The most to spend, in the prices' unit.
        random_seed : int, optional
            The same seed and answers give the same requests.
        data : DataFrame or path, optional
            Earlier scores or comparisons. They cost nothing, and their judges need no price.

        Returns
        -------
        Campaign
        """
        units = money.checked(budget, "The budget")
        settings = stored.describe(items, model, policy, costs, data, random_seed)
        prices = np.array(list(settings["costs"].values())) / money.UNITS
        if path is not None and callable(policy.rule):
            raise JudgeBudgetError("A ledger cannot store a rule of your own: use path=None.")
        if model.overrides("graph", "build"):
            warn("Calls are planned with the package's own graph; yours is used by `fit` alone.")
        setup = stored.rebuild(settings, model, policy)
        setup.check(prices, units / money.UNITS)
        file = None if path is None else Path(path).expanduser().resolve()
        return cls(Ledger.create(file, settings, units), setup)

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
        """The items."""
        return self._issuer.setup.items.copy()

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
            if (units := money.checked(budget, "The budget")) < self._ledger.account().budget:
                raise JudgeBudgetError(
                    f"The budget is {self.budget:g} and can only be raised, not set to {budget:g}."
                )
            self._ledger.set_budget(units)

    def resume_with(
        self,
        *,
        items: Source,
        model: Model,
        policy: Policy,
        costs: Mapping[str, float],
        budget: float,
        data: Source | None = None,
    ) -> None:
        """Check that a script still describes this campaign, and take its budget and prices.

        Any other change is refused, with a message that names it.

        Parameters
        ----------
        items, model, policy, costs, budget, data
            As in `create`.
        """
        settings = stored.describe(items, model, policy, costs, data, None)
        with self._ledger.transaction():
            stored.refuse_other_campaign(self._ledger, settings)
            self.raise_budget(budget)
            self._ledger.put("costs", settings["costs"])

    def copy(self) -> Self:
        """Return a copy in memory, on which anything can be tried without touching the ledger.

        Returns
        -------
        Campaign
        """
        ledger = Ledger(None)
        self._ledger.db.backup(ledger.db)
        return type(self)(ledger, self._issuer.setup)

    def ask(self, n: int = 1) -> pd.DataFrame:
        """Get requests to answer, and reserve their cost.

        Parameters
        ----------
        n : int
            The most requests to get. There are fewer at the end of one of `MinError`'s rounds, and
            none once the budget is spent or the goal is met; `stop_reason` says which.

        Returns
        -------
        DataFrame
            Columns request_id, judge, and item or first and second.
        """
        n = min(whole(n, "n"), 10**7)
        with self._ledger.transaction():
            issued = self._issuer.issue(n, AttachedJudges())
        start = issued[0].id - 1 if issued else 0
        return self._issuer.setup.frame(self._issuer.history().rows[start : start + len(issued)])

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
        with self._ledger.transaction():
            issued = self._issuer.issue(
                whole(n, "n"), self._issuer.attach(judges) if judges else AttachedJudges()
            )
            self._ledger.db.rollback()
        rows = np.array(issued, [(name, int) for name in Call._fields])
        return self._issuer.setup.frame(rows).assign(cost=rows["cost"] / money.UNITS)

    def tell(
        self,
        answers: Source,
        *,
        skip_blank: bool = False,
        encoding: str = "utf-8",
        decimal: str | None = None,
    ) -> int:
        """Record answers, in any order. If a row is bad, nothing is recorded.

        Parameters
        ----------
        answers : DataFrame or path
            Columns request_id, and score, or winner or p_first. An empty answer is a failed call.
            Optional: cost (the default is what was reserved), error, raw, input_tokens and
            output_tokens. The same answer twice does nothing; a different one is an error.
        skip_blank : bool
            Leave a request open if its row has no answer, error or cost.
        encoding, decimal
            As in `read_scores`.

        Returns
        -------
        int
            The number of new outcomes.
        """
        table = open_table(answers, Schema("answers"), encoding, decimal)
        if table.frame.empty:
            return 0
        with self._ledger.transaction():
            outcomes = new_outcomes(table, self._issuer.setup, self._issuer.history(), skip_blank)
            self._ledger.record(outcomes)
        if outcomes and self._ledger.account().free < 0:
            warn(
                "Costs above their reservation, or answers to cancelled requests, took the total "
                f"to {self.spent + self.reserved:g}, above the budget of {self.budget:g}. They are "
                "recorded, and no more requests will be made."
            )
        return len(outcomes)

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
        return tables.sheet(self._issuer, requests)

    def pending(self) -> pd.DataFrame:
        """List the requests that are still out.

        Returns
        -------
        DataFrame
            As from `ask`.
        """
        return self._issuer.setup.frame(self._issuer.history().where(State.OPEN))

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
            history = self._issuer.history()
            ids = set(history.where(State.OPEN)["id"].tolist()) - self._ledger.in_flight().keys()
            if requests is not None:
                given = list(
                    requests["request_id"] if isinstance(requests, pd.DataFrame) else requests
                )
                if unknown := [
                    r for r in given if not (str(r).isdecimal() and 0 < int(r) <= len(history))
                ]:
                    raise JudgeBudgetError(f"{listing(unknown)} is no request of this campaign.")
                ids &= set(map(int, given))
            self._ledger.close_requests(ids, State.CANCELLED)
        return len(ids)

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
    ) -> RunResult:
        """Ask, call the judges and tell, until the budget is spent or the goal is met.

        Ctrl-C waits for the calls in flight, records them and returns.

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
            Requests planned together. The default is `workers` pairs, or 32 scores a worker.
        retries : int
            Further calls for a request that failed. Each is charged and recorded.
        backoff : float
            Seconds before the first retry; the wait then doubles.
        progressbar : bool

        Returns
        -------
        RunResult
            With the reason for stopping.
        """
        workers, retries = whole(workers, "workers"), whole(retries, "retries", 0)
        backoff = positive(backoff, "backoff") if backoff else 0.0
        batch_size = whole(
            batch_size or workers * self._issuer.setup.calls_per_worker, "batch_size"
        )
        with self._ledger.transaction():
            attached = self._issuer.attach(judges)
        threads = ThreadPoolExecutor(workers)
        try:
            runner = Runner(self._issuer, attached, executor or threads, workers, retries, backoff)
            return runner.run(batch_size, progressbar)
        finally:
            threads.shutdown(wait=False)

    def data(self) -> pd.DataFrame:
        """Return the earlier data and the answers.

        Returns
        -------
        DataFrame
            Tidy scores or comparisons, with each answer's request_id.
        """
        return tables.data(self._issuer)

    def calls(self) -> pd.DataFrame:
        """Return every call, with its cost, tokens, raw reply and error.

        Returns
        -------
        DataFrame
            The status is answered, failed, or sent if the outcome is not known.
        """
        return tables.calls(self._issuer)

    def status(self) -> pd.DataFrame:
        """Return each judge's requests, calls, spend and last error.

        Returns
        -------
        DataFrame
        """
        return tables.status(self._issuer)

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
        return tables.progress(self._issuer, whole(points, "points"))

    def fit(
        self, method: str = "laplace", random_seed: int | None = None, **options: Any
    ) -> xr.DataTree:
        """Fit the model to all the data.

        Parameters
        ----------
        method, random_seed, **options
            As in the model's `fit`.

        Returns
        -------
        DataTree
        """
        if (data := self.data()).empty:
            raise JudgeBudgetError(
                "There is no answer yet, so a fit would only show the prior. See status()."
            )
        setup = self._issuer.setup
        options |= {"method": method, "random_seed": random_seed, "judges": setup.judges}
        return self.model.fit(data, setup.items, **options)

    def answer(self, posterior: xr.DataTree | None = None) -> pd.DataFrame:
        """Return the current answer.

        Parameters
        ----------
        posterior : DataTree, optional
            A result of `fit`. The default is a new Laplace fit.

        Returns
        -------
        DataFrame
            From `top_k` or `estimates`. Under EST-IVWE, the column ivwe is that method's estimate.
        """
        if posterior is None:
            method = "nuts" if self.model.overrides("graph", "build") else "laplace"
            posterior = self.fit(method, self._issuer.seed)
        return self._issuer.setup.answer(posterior, self._issuer.history().where(State.ANSWERED))
