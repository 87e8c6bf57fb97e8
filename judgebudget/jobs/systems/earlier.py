"""People's labels among a campaign's earlier data."""

from typing import Any

import pandas as pd

from judgebudget.io.answers import BARE_CODE, CODE, labelled
from judgebudget.planning.answer_planner import AnswerPlanner

_OF_LABELS = [CODE, BARE_CODE, "prompt_text", "context"]


class EarlierLabels(AnswerPlanner):
    """A planner whose earlier labels follow their answers, as the campaign's answers change."""

    @classmethod
    def earlier_columns(
        cls, earlier: pd.DataFrame, items: pd.DataFrame, model: Any
    ) -> pd.DataFrame:
        """Keep also what tells which answer a label is about."""
        is_label = pd.Series(labelled(earlier, model.references), earlier.index)
        of_labels = earlier.filter(_OF_LABELS).where(is_label, axis=0).dropna(axis=1, how="all")
        return super().earlier_columns(earlier, items, model).join(of_labels)

    @classmethod
    def tidy_earlier(cls, stored: pd.DataFrame, items: pd.DataFrame, model: Any) -> Any:
        """Join labels to the answers that the campaign has now. The others stay in the ledger."""
        table = model.tidy(stored, items).drop(columns=_OF_LABELS, errors="ignore")
        return table if len(table) else None
