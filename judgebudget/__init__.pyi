from . import (
    acquisition as acquisition,
    allocation as allocation,
    campaign as campaign,
    datasets as datasets,
    decisions as decisions,
    diagnostics as diagnostics,
    errors as errors,
    io as io,
    judges as judges,
    models as models,
    plots as plots,
    posterior as posterior,
    render as render,
    results as results,
)
from .acquisition import next_labels as next_labels, next_pairs as next_pairs
from .allocation import (
    allocate as allocate,
    budget_for_error as budget_for_error,
    error_for_budget as error_for_budget,
)
from .campaign import Campaign as Campaign, Decide as Decide, MinError as MinError, TopK as TopK
from .decisions.comparison import compare_systems as compare_systems
from .decisions.direction import with_direction as with_direction
from .decisions.groups import compare_groups as compare_groups, group_means as group_means
from .decisions.leaderboard import leaderboard as leaderboard
from .decisions.rankings import (
    expected_recall as expected_recall,
    top_k as top_k,
    win_rates as win_rates,
)
from .decisions.sample_size import sample_size as sample_size
from .decisions.scores import (
    estimates as estimates,
)
from .diagnostics.audits.bias import audit_bias as audit_bias
from .diagnostics.audits.judges import audit_judges as audit_judges
from .diagnostics.audits.prompts import audit_prompts as audit_prompts
from .diagnostics.laplace_against_nuts import compare_fits as compare_fits
from .diagnostics.table import diagnose as diagnose
from .errors import JudgeBudgetError as JudgeBudgetError, JudgeBudgetWarning as JudgeBudgetWarning
from .history.history import History as History
from .inference.laplace import fit_laplace as fit_laplace
from .models import (
    BradleyTerry as BradleyTerry,
    Prior as Prior,
    ScoreModel as ScoreModel,
    SystemModel as SystemModel,
)
from .models.fitted import priors as priors
from .posterior import assumptions as assumptions, load_posterior as load_posterior
from .readers.read import (
    read_comparisons as read_comparisons,
    read_items as read_items,
    read_scores as read_scores,
    read_systems as read_systems,
)
from .render.report.fit import write_report as write_report
from .results.gate import gate as gate
from .results.trend import trend as trend

__version__: str
