"""A fit of `SystemModel`, ready to estimate any systems' scores on any prompts."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from judgebudget.errors import JudgeBudgetError
from judgebudget.estimand.estimator import Estimator
from judgebudget.io.answers import PEOPLE
from judgebudget.io.checks import one_of, within_limit
from judgebudget.io.criteria import unknown_direction
from judgebudget.io.thresholds import GIVEN
from judgebudget.models.base import Draws
from judgebudget.models.fitted import FitContext
from judgebudget.models.systems import laplace, migration, texts
from judgebudget.models.systems.data import SystemData
from judgebudget.models.systems.predictions import LabelPredictions
from judgebudget.posterior.read import arrays, group, settings

# Few of the judges' scores are unknown, and the error of sampling prompts has draws of its own.
_JUDGES_DRAWS = 500
NO_CATEGORIES = "Slicing needs a fit to a table with a column 'category'."


class SystemFit:
    """The data, and a function that gives draws of the model's parameters when they are needed."""

    def __init__(
        self,
        data: SystemData,
        parameters: Callable[[], Draws],
        posterior: Any = None,
        shortcut: bool | None = None,
    ) -> None:
        self.data = data
        self.grid = data.grid
        self.posterior = posterior
        self._parameters = parameters
        self._shortcut = shortcut

    @classmethod
    def of(cls, posterior: Any) -> "SystemFit | None":
        """Return the fit that a posterior records; None unless it is a whole one of systems."""
        if (
            not isinstance(posterior, xr.DataTree)
            or settings(posterior).get("class") != "SystemModel"
        ):
            return None
        context = FitContext(posterior)
        model = context.model
        if model is None:
            return None

        def parameters() -> Draws:
            draws = arrays(context.draws)
            version = posterior.attrs["judgebudget_format"]
            if version in (3, 4):
                return migration.from_format_4(context.data, draws)
            if version < 3:  # Its parameters are of an earlier model.
                count = max(context.draws.sizes["draw"], 1000)
                draws = model.approximate(context.data, count, np.random.default_rng(0))[0]
            return context.data.parameters(draws)

        return cls(context.data, parameters, posterior)

    @classmethod
    def required(cls, posterior: Any, what: str) -> "SystemFit":
        """Return that fit, or say what needs one."""
        fit = cls.of(posterior)
        if fit is None:
            raise JudgeBudgetError(f"{what} needs a whole fit of SystemModel.")
        return fit

    @cached_property
    def parameters(self) -> Draws:
        """Draws of the model's parameters, [draw, ...]."""
        return self._parameters()

    @cached_property
    def predictions(self) -> LabelPredictions:
        """Each answer's label, seen or predicted."""
        return self.data.predictions(self.parameters)

    @cached_property
    def estimator(self) -> Estimator:
        """The estimand, applied to those labels."""
        return self.data.estimator(self.predictions, self._shortcut)

    @cached_property
    def judges_view(self) -> "SystemFit | None":
        """The same question, put to the judges alone; None unless there are judges and labels."""
        if not (self.data.model.has_reference and len(self.data.model.judges)):
            return None
        data = self.data.without_labels()

        def parameters() -> Draws:
            priors = data.model.default_priors
            rng = np.random.default_rng(0)
            return laplace.approximate(data.model, priors, _JUDGES_DRAWS, rng)[0]

        return SystemFit(data, parameters, self.posterior)

    @property
    def undirected(self) -> str | None:
        """Why it is not known which way is better, if it is not."""
        return unknown_direction(self.data.undirected) if self.data.undirected else None

    def position(self, system: object) -> int:
        """Return where a system stands."""
        name = str(system)
        systems = self.grid.systems
        if name not in systems:
            name = self.data.aliases.get(name, name)
        return systems.get_loc(one_of(name, "system", systems))

    def slices(self) -> dict[str, np.ndarray]:
        """Return a mask of the prompts of each category that has any weight."""
        names, code = self.data.model.categories
        if not names.any():
            raise JudgeBudgetError(NO_CATEGORIES)
        within_limit("categories in a leaderboard or a gate", len(names), "Merge some of them.")
        weighted = np.flatnonzero(np.bincount(code, self.grid.weight))
        return {names[k] or "(none)": code == k for k in weighted}

    @cached_property
    def answers(self) -> np.ndarray:
        """A number for each system and prompt that is equal where all their tries are the same."""
        grid = self.grid
        shape = self.grid.tries.shape[:2]
        if not grid.trials:
            return grid.identity.reshape(shape)
        return np.bincount(grid.cell, pd.util.hash_array(grid.identity) >> np.uint64(24)).reshape(
            shape
        )

    @cached_property
    def covered(self) -> np.ndarray:
        """Marks what is not missing, [system, prompt].

        That takes a score, unless only a sample was ever meant to get one: in a campaign, or where
        there are people's labels and nothing else.
        """
        data = self.data
        grid = self.grid
        present = data.scored | (data.failed & (data.failed_as is not None))
        if grid.sampled or (data.model.has_reference and not len(data.model.judges)):
            present = present | (grid.answered & ~data.failed)
        return grid.by_cell(present)

    def lost(self, rows: list[int], with_absent: bool) -> np.ndarray:
        """Return the share of these systems' tries that failed, [row, prompt].

        `with_absent` adds the prompts that another of them has. People only ever label a sample.
        """
        model = self.data.model
        share = self.data.failed_share[rows]
        by_people = self.grid.judges[model.scoring].isin([PEOPLE, *model.reference]).all()
        if by_people or not with_absent:
            return share
        return np.maximum(share, self.covered[rows].any(axis=0) & ~self.covered[rows])

    @property
    def worst_score(self) -> float:
        """The bad end of the scale, or else the worst score that was given."""
        value = self.data.model.labels.value
        low, high = self.data.model.ends or (value.min(), value.max())
        return high if self.data.lower_is_better else low

    def describe(self, try_indices: np.ndarray) -> pd.DataFrame:
        """Return the system, the prompt and any trial of these tries."""
        grid = self.grid
        ids = {
            "system": grid.systems[grid.system[try_indices]],
            "prompt": grid.prompts[grid.prompt[try_indices]],
        }
        if grid.trials:
            ids["trial"] = pd.Index(grid.trials)[grid.trial[try_indices]]
        return pd.DataFrame(ids)

    def texts(self, try_indices: np.ndarray) -> dict[str, np.ndarray]:
        """Return the prompts' and the answers' texts at these tries, where the fit has them."""
        return texts.at(self.grid, arrays(group(self.posterior, "texts")), try_indices)

    def remarks(self, try_indices: np.ndarray, judges: np.ndarray) -> list[str]:
        """Return why the marked judges gave their scores, and any that a threshold replaced."""
        stored = arrays(group(self.posterior, "texts"))
        lines: list[list[str]] = [[] for _ in try_indices]
        for judge in np.flatnonzero(judges):
            name = f"{self.grid.judges[judge]}: " if judges.sum() > 1 else ""
            given, reasons = (
                self._of_any_copy(stored[kind][judge])[try_indices]
                if kind in stored
                else [""] * len(try_indices)
                for kind in (GIVEN, "reason")
            )
            for of_try, score, reason in zip(lines, given, reasons):
                text = (f"Scored {score}. {reason}" if score else reason).strip()
                if text:
                    of_try.append(name + text)
        return ["\n".join(of_try) for of_try in lines]

    def has_reason(self, try_indices: np.ndarray, judges: np.ndarray) -> np.ndarray:
        """Tell at which of these tries some marked judge said why."""
        reasons = arrays(group(self.posterior, "texts")).get("reason")
        if reasons is None:
            return np.zeros(len(try_indices), bool)
        by_judge = [self._of_any_copy(texts)[try_indices] != "" for texts in reasons[judges]]
        return np.any(by_judge, axis=0)

    def _of_any_copy(self, texts: np.ndarray) -> np.ndarray:
        """Fill the empty ones among texts, [try], from other tries with the same answer."""
        by_answer = np.full(self.grid.n_answers, "", object)
        has_text = texts != ""
        by_answer[self.grid.identity[has_text]] = texts[has_text]
        return np.where(has_text, texts, by_answer[self.grid.identity])
