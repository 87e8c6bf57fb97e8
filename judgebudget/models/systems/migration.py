"""Read the draws of a fit that was saved in format 3 or 4, without changing any prediction."""

from scipy.special import ndtri

from judgebudget.models.base import Draws
from judgebudget.models.systems.data import SystemData
from judgebudget.models.systems.design import means_by


def from_format_4(data: SystemData, draws: Draws) -> Draws:
    """Return `SystemData.parameters`, with two earlier terms moved into the random effects.

    Such a fit had a `prompt_calibration` without tries too, which is a part of each prompt's
    effect. Under the Bernoulli likelihood it took the probit of a system's mean score, and the
    difference from the mean itself is a part of each system's taste.
    """
    model, grid = data.model, data.grid
    parameters = data.parameters(draws)
    if "system_calibration" not in model.terms:
        return parameters
    x = model.terms["calibration"].matrix[grid.identity].T

    if "prompt_calibration" not in model.terms:
        coefs = draws[model.stored_name("prompt_calibration")].reshape(-1, len(x))
        of_prompts = means_by(x, grid.prompt)
        shift = coefs @ (of_prompts - of_prompts.mean(axis=0)).T
        parameters["prompt_effect"] = parameters["prompt_effect"] + shift

    if not model.likelihood.linear:
        n_judges = len(model.judges)
        means = means_by(x[:n_judges], grid.system)
        difference = ndtri(0.5 + 0.96 * means.clip(-0.5, 0.5)) - means
        coefs = parameters["system_calibration"][:, :n_judges]
        parameters["taste"] = parameters["taste"] + coefs @ (difference - difference.mean(axis=0)).T
    return parameters
