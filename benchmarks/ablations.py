"""Take each term and correction out of the source in turn, and see a test fail."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from common import ROOT, main, over

DESIGN, LABELS = "models/systems/design.py", "models/systems/label_model.py"
LIKELIHOODS, PREDICTIONS = "models/systems/likelihoods.py", "models/systems/predictions.py"
BOOTSTRAP, ESTIMAND = "estimand/bootstrap.py", "estimand/estimand.py"

# What is taken out: the file, its text, what stands in its place, and words of the test's name.
ABLATIONS = {
    "calibration": (DESIGN, "Term(x.T, (", "Term(0 * x.T, (", "same_calibration_is_rogan"),
    "system_calibration": (
        DESIGN,
        "Term(grid.owners, (",
        "Term(0 * grid.owners, (",
        "noisy_judges_gaps",
    ),
    "prompt_calibration": (
        DESIGN,
        "one_hot(prompt, len",
        "0 * one_hot(prompt, len",
        "tell_of_a_prompt",
    ),
    "tries_calibration": (DESIGN, "Term(beside,", "Term(0 * beside,", "lean_on_each_other"),
    "curvature": (DESIGN, "Term(bend[", "Term(0 * bend[", "calibration_bends"),
    "category and cluster effects": (
        DESIGN,
        "Term(member,",
        "Term(0 * member,",
        "fails_on_some_groups",
    ),
    "category and cluster tastes": (
        DESIGN,
        "crossed = crossed_with(grid.owners, member)",
        "crossed = 0 * crossed_with(grid.owners, member)",
        "fails_on_some_groups",
    ),
    "rater_effect": (DESIGN, "Term(labels.mix,", "Term(0 * labels.mix,", "harsh_rater_is_not"),
    "rater_taste": (DESIGN, "if is_panel and", "if False and", "panel_member"),
    "raters' contrasts": (
        LABELS,
        "return found if len(found.value) else None",
        "return None",
        "harsh_rater_is_not",
    ),
    "raters' shares": (
        "models/systems/labels.py",
        "np.where(member, 1, work / work.max())",
        "1 + 0 * work",
        "three_rows",
    ),
    "taste": (LABELS, "Term(grid.owners, (", "Term(0 * grid.owners, (", "games_the_judges"),
    "prompt_effect": (
        PREDICTIONS,
        "Term(one_hot(model.prompt",
        "Term(0 * one_hot(model.prompt",
        "same_scores and grades",
    ),
    "shared_effect": (LABELS, "Term(grid.shared_sets,", "Term(0 * grid.shared_sets,", "left_alone"),
    "undiluted levels": (
        "models/systems/design.py",
        "level = _undiluted(level, grid)",
        "pass",
        "whole_gap",
    ),
    "bias_coef": (LABELS, "Term(x.T, (", "Term(0 * x.T, (", "corrections_are_stated"),
    "chances": (LABELS, "if np.isnan(grid.chance).all():", "if True:", "known_chances"),
    "missing_level": (
        PREDICTIONS,
        "jump * missing.chance_se",
        "0 * missing.chance_se",
        "scores_widen",
    ),
    "mixture over missing scores": (
        LABELS,
        "gaps[:, k] = own.missing *",
        "gaps[:, k] = 0 *",
        "scores_widen",
    ),
    "Bernoulli for a pile of grades": (LABELS, "(passes or piled)", "passes", "top_grades_alone"),
    "importance correction": (
        "models/systems/laplace.py",
        "marginal.needs_correction and",
        "False and",
        "near_the_ceiling_and",
    ),
    "same_calibration": (
        "models/systems/same_calibration.py",
        "return variance / xp",
        "return covariance + 0 / xp",
        "same_calibration_is_rogan",
    ),
    "parting unlike copies": (
        "models/systems/shared_answers.py",
        "if reason := _contradiction(grid, judge):",
        "if reason := None:",
        "are_not_shared",
    ),
    "unseen labels' noise": (ESTIMAND, "added = 2 * noise", "added = noise", "leave_their_noise"),
    "repeats' noise": (
        ESTIMAND,
        "predictions.error_variance)",
        "0 * predictions.error_variance)",
        "leave_their_noise",
    ),
    "unknown prompt effects": (
        ESTIMAND,
        "+ predictions.cluster_covariance(weights)",
        "",
        "leave_their_noise",
    ),
    "jackknife": (BOOTSTRAP, "np.maximum(1 - self.share, 1e-6)", "1", "students_interval"),
    "few clusters": (BOOTSTRAP, "/ variance_ratio**0.5", "", "students_interval"),
    "pseudo-prompts": (BOOTSTRAP, "PSEUDO_COUNT = 0.5", "PSEUDO_COUNT = 1e-9", "fifty_passes"),
    "discordant pseudo-counts": (BOOTSTRAP, "error = step *", "error = 0 *", "few_losses"),
    "failures at their worst": (
        "summaries/differences.py",
        "worst=worst,",
        "",
        "one_sided_failures",
    ),
}
TESTS = ("question", "verdicts", "systems", "system_graph")


def _without(term):
    file, text, replacement, test = ABLATIONS[term]
    with tempfile.TemporaryDirectory() as folder:
        path = shutil.copytree(ROOT / "judgebudget", Path(folder) / "judgebudget") / file
        source = path.read_text()
        assert text in source, term
        path.write_text(source.replace(text, replacement, 1))
        files = [ROOT / "tests" / f"test_{name}.py" for name in TESTS]
        call = [sys.executable, "-m", "pytest", "-xq", "-p", "no:cacheprovider", "-k", test, *files]
        ended = subprocess.run(
            call, cwd=folder, env=os.environ | {"PYTHONPATH": folder}, capture_output=True
        )
    return [{"test": test, "fails": ended.returncode == 1}]


def ablations():
    """Each is taken out of a copy of the package."""
    return over(_without, [{"term": term} for term in ABLATIONS])


if __name__ == "__main__":
    main(ablations)
