"""Take each term and correction out of the source in turn, and see a test fail."""
# ruff: noqa: E501

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import provenance
from common import ROOT, main, over

DESIGN, LABELS = "models/systems/design.py", "models/systems/label_model.py"
LIKELIHOODS, PREDICTIONS = "models/systems/likelihoods.py", "models/systems/predictions.py"
BOOTSTRAP, PAIR = "estimand/bootstrap.py", "decisions/standings/pair.py"
SYSTEMS = "models/systems/"

# What is taken out: the file, its text, what stands in its place, and words of the test's name.
# fmt: off
ABLATIONS = {
    "calibration": (DESIGN, "Term(x.T, (", "Term(0 * x.T, (", "same_calibration_is_rogan"),
    "system_calibration": (DESIGN, 'grid.owners, ("pred', '0 * grid.owners, ("pred', "noisy_judges_gaps"),
    "prompt_calibration": (DESIGN, "one_hot(prompt, len", "0 * one_hot(prompt, len", "tells_as_much"),
    "tries_calibration": (DESIGN, "Term(beside,", "Term(0 * beside,", "lean_on_each_other"),
    "tries_effect": (LABELS, "if self.has_reference and grid.trials and", "if False and", "share_their_luck"),
    "group effects": (DESIGN, "Term(member,", "Term(0 * member,", "fails_on_some_groups"),
    "group tastes": (DESIGN, "crossed = crossed_with(", "crossed = 0 * crossed_with(", "one_bad_group"),
    "rater_effect": (DESIGN, "Term(labels.mix,", "Term(0 * labels.mix,", "harsh_rater_is_not"),
    "rater_taste": (DESIGN, "if is_panel and", "if False and", "panel_member"),
    "raters' contrasts": (LABELS, "contrasts if len(contrasts.value) else None", "None", "harsh_rater_is_not"),
    "raters' shares": (SYSTEMS + "labels.py", "np.where(member, 1,", "np.where(True, 1,", "three_rows"),
    "taste": (LABELS, "Term(grid.owners, (", "Term(0 * grid.owners, (", "games_the_judges"),
    "no pooling of few systems": ("models/priors.py", "FEWEST_TO_POOL = 4", "FEWEST_TO_POOL = 0", "outvote"),
    "shared_effect": (LABELS, "Term(grid.shared_sets,", "Term(0 * grid.shared_sets,", "left_alone"),
    "undiluted levels": (DESIGN, "level = _undiluted(level, grid)", "pass", "whole_gap"),
    "bias_coef": (LABELS, "Term(x.T, (", "Term(0 * x.T, (", "corrections_are_stated"),
    "chances": (LABELS, "if np.isnan(grid.chance).all():", "if True:", "known_chances"),
    "missing_level": (LABELS, "array(se / count)", "array(0 * se / count)", "scores_widen"),
    "mixture over missing scores": (LABELS, "= judge.missing * sign", "= 0 * sign", "scores_widen"),
    "Bernoulli for a pile of grades": (LABELS, "bool(self.grade_ends and", "bool(False and", "top_grades_alone"),
    "a pile's evidence of reversal": (SYSTEMS + "predictors.py", "if crowded_end and len(x):", "if False:", "who_flags_is_reversed"),
    "the size of a miss": (SYSTEMS + "labels.py", "unseen_error = max(increment, counts", "unseen_error = max(increment, 0 * counts", "rare_disaster"),

    "importance correction": (SYSTEMS + "laplace.py", "marginal.needs_correction and", "False and", "near_the_ceiling_and"),
    "same_calibration": (SYSTEMS + "same_calibration.py", "level, variance / xp", "level, covariance + 0 / xp", "same_calibration_is_rogan"),
    "scores off the scale": (SYSTEMS + "same_calibration.py", "_SURELY_BEYOND = 0.99", "_SURELY_BEYOND = 2", "off_the_scale"),
    "allowing for luck there": (SYSTEMS + "same_calibration.py", "_BY_LUCK = 10", "_BY_LUCK = 0", "by_luck"),
    "parting unlike copies": (SYSTEMS + "shared_answers.py", "if not divided.any():", "if True:", "are_not_shared or equal_texts"),
    "unseen labels' noise": (LIKELIHOODS, "** 0.5 * z", "** 0.5 * 0 * z", "leave_their_noise"),
    "repeats' noise": (PREDICTIONS, "labels + np.sqrt(again) * z", "labels", "leave_their_noise"),
    "jackknife": (BOOTSTRAP, "np.maximum(1 - self.share, 1e-6)", "(1 + 0 * self.share)", "students_interval"),
    "few clusters": (BOOTSTRAP, "/ drawn.variance_ratio[..., None] ** 0.5", "", "students_interval"),
    "pseudo-prompts": (BOOTSTRAP, "PSEUDO_COUNT = 0.5", "PSEUDO_COUNT = 1e-9", "fifty_passes"),
    "discordant pseudo-counts": (PAIR, "* (gains - losses)", "* 0", "few_losses"),
    "failures at their worst": (PAIR, "worst=worst,", "", "one_sided_failures"),
}
# fmt: on
TESTS = ("question", "verdicts", "systems", "system_graph", "labels_to_verdict", "subjects")


def run_edited(edit, *arguments):
    """Run Python on a copy of the package, in which one text of one file is replaced."""
    file, text, replacement = edit
    with tempfile.TemporaryDirectory() as folder:
        path = shutil.copytree(ROOT / "judgebudget", Path(folder) / "judgebudget") / file
        source = path.read_text()
        assert text in source, edit
        path.write_text(source.replace(text, replacement, 1))
        search = os.pathsep.join([folder, str(ROOT / "benchmarks")])
        return subprocess.run(
            [sys.executable, *arguments],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": search},
            capture_output=True,
            text=True,
        )


def _without(term):
    *edit, test = ABLATIONS[term]
    files = [ROOT / "tests" / f"test_{name}.py" for name in TESTS]
    ended = run_edited(edit, "-m", "pytest", "-xq", "-p", "no:cacheprovider", "-k", test, *files)
    return [{"test": test, "fails": ended.returncode == 1}]


def ablations():
    """Each is taken out of a copy of the package."""
    provenance.ran_the_whole_package()
    return over(_without, [{"term": term} for term in ABLATIONS])


if __name__ == "__main__":
    main(ablations)
