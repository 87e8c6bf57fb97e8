"""A judge that serves a recorded table."""

from collections import defaultdict

import pandas as pd

from judgebudget.errors import JudgeBudgetError, listing
from judgebudget.io.checks import generator, one_of
from judgebudget.judges.protocol import Reply, Request
from judgebudget.readers.read import read_comparisons, read_scores, read_systems


class ReplayJudge:
    """Serve each recorded answer once, to see what a policy would have done with real judges.

    Parameters
    ----------
    table : DataFrame
        Tidy scores or comparisons.
    judge : str, optional
        Whose answers to serve, if the table has several judges.
    random_seed : int
        Seeds the order in which the answers to one question are served.
    by_prompt : bool, optional
        Serve a campaign over answers. The default is to, for scores that have a column system.

    Attributes
    ----------
    stock : dict
        How many answers there are to each question. A campaign asks for no others.

    Examples
    --------
    >>> judge = ReplayJudge(pd.DataFrame({"item": ["x"], "score": [4]}))
    >>> judge(Request(1, "recorded", item="x")).value
    4.0
    """

    instant = True

    def __init__(
        self,
        table: pd.DataFrame,
        judge: str | None = None,
        *,
        random_seed: int = 0,
        by_prompt: bool | None = None,
    ) -> None:
        are_verdicts = "first" in table
        if by_prompt is None:
            by_prompt = (
                not are_verdicts and {"system", "prompt"} <= {*table} and "item" not in table
            )
        if are_verdicts:
            table = read_comparisons(table)
            sides = ["first", "second"]
        elif by_prompt:
            table = read_systems(table)
            sides = ["system"]
        else:
            table = read_scores(table)
            sides = ["item"]
        judges = sorted(table["judge"].unique())
        if judge is not None:
            one_of(judge, "judge", judges)
            table = table[table["judge"] == judge]
        elif len(judges) > 1:
            raise JudgeBudgetError(f"Say which judge to replay: {listing(judges)}.")
        table = table.sample(frac=1, random_state=generator(random_seed))
        shown = [
            zip(table[side], table["prompt"]) if by_prompt else table[side].tolist()
            for side in sides
        ]
        questions = zip(*shown)
        values = table[next(name for name in ("score", "p_first", "winner") if name in table)]
        self._answers: dict[tuple[str, ...], list[float | str]] = defaultdict(list)
        for question, value in zip(questions, values.tolist()):
            self._answers[question].append(value)
        self.stock = {question: len(answers) for question, answers in self._answers.items()}

    def __call__(self, request: Request) -> Reply:
        """Answer one request, or say that the table cannot."""
        if request.repeat >= self.stock.get(request.question, 0):
            return Reply(error="no recorded answer is left for this question", cost=0, retry=False)
        return Reply(self._answers[request.question][request.repeat])
