"""Simulated products that merge a change a day, and the judges and people who watch them."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

RATE, MARGIN = 0.82, 0.02
# Sensitivity and specificity. The last keeps the noisy judge's score level as the truth falls to
# 0.67.
EXACT, NOISY, HIDING = (1, 1), (0.92, 0.75), (0.98, 0.55)


class Product:
    """An answer's latent score is 80% its prompt's. It remembers the truth of all its answers."""

    def __init__(self, rng, prompts=300, criteria=("",)):
        self.rng, self.criteria, self.truth, self.count = rng, criteria, {}, 0
        self.ease = np.sqrt(0.8) * rng.normal(size=(len(criteria), prompts))

    def run(self, rate=RATE, judge=EXACT):
        """Return a run of new answers, as the judge scores them."""
        latent = self.ease + np.sqrt(0.2) * self.rng.normal(size=self.ease.shape)
        self.count += 1
        prompt = np.arange(self.ease.shape[1])
        texts = [f"Answer {self.count} to question {p}." for p in prompt]
        parts = []
        for name, passed in zip(self.criteria, latent > ndtri(1 - rate)):
            self.truth |= {(text, name): right for text, right in zip(texts, passed)}
            named = {"criterion": name} if name else {}
            parts.append(pd.DataFrame({"prompt": prompt, "text": texts, "judge": "mini", **named}))
        return self.judged(pd.concat(parts, ignore_index=True), judge)

    def right(self, rows):
        criteria = rows["criterion"] if "criterion" in rows else [""] * len(rows)
        return np.array([self.truth[key] for key in zip(rows["text"], criteria)])

    def judged(self, run, judge):
        chance = np.where(self.right(run), judge[0], 1 - judge[1])
        return run.assign(score=1 * (self.rng.random(len(run)) < chance))

    def labels(self, rows, count=None):
        """Return people's labels of these answers, or of so many at random."""
        if count is not None:
            rows = rows[rows["text"].isin(self.rng.choice(rows["text"].unique(), count, False))]
        return rows.assign(judge="human", score=1 * self.right(rows))

    def start(self, history, judge=EXACT, runs=3):
        """Record the baseline, and return its runs."""
        baseline = [self.run(judge=judge) for _ in range(runs)]
        history.record(baseline, "v0", commit="none")
        return baseline
