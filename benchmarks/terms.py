"""What each term of the systems model buys on real grids: the error without it, over that with."""

import io

import numpy as np
import pandas as pd
import provenance
from ablations import ABLATIONS, DESIGN, run_edited
from common import FRESH, main, over, ratio
from systems import SETS, SHARED, ours, population, sample

LABELS = 20
# The terms that these grids have. The others need tries, groups, raters or missing scores.
TERMS = {
    "system_calibration": SETS,
    "taste": SETS,
    "importance correction": ("nq301", "xstest"),
    "the size of a miss": ("hanna",),
    "shared_effect": (SHARED,),
}
EDITS = {term: edit[:3] for term, edit in ABLATIONS.items()}
EDITS["nothing"] = DESIGN, "", ""


def print_errors(data, seeds):
    """Print each seed's squared error, coverage and width."""
    truth = np.nanmean(population(data)[1], axis=1)
    for seed in range(seeds):
        cheap, people, shown, same = sample(data, LABELS, np.random.default_rng([FRESH, seed]))
        same = same if data == SHARED else None
        mean, lower, upper = ours(cheap, np.where(shown, people, np.nan), seed, same=same)
        figures = (mean - truth) ** 2, (lower <= truth) & (truth <= upper), upper - lower
        print(*map(np.mean, figures), sep=",")


def _errors(without, data, seeds):
    ended = run_edited(EDITS[without], "-c", f"import terms; terms.print_errors({data!r}, {seeds})")
    assert not ended.returncode, ended.stderr
    names = ["error", "covered", "width"]
    return pd.read_csv(io.StringIO(ended.stdout), names=names).to_dict("records")


def term_worth(seeds=20):
    """Each system's mean from 20 labels, on the same seeds with a term and without."""
    provenance.ran_the_whole_package()
    cases = [(term, data) for term, sets in TERMS.items() for data in sets]
    whole = [("nothing", data) for data in dict.fromkeys(data for _, data in cases)]
    runs = over(_errors, [{"without": t, "data": d, "seeds": seeds} for t, d in whole + cases])
    by_case, rows = runs.groupby(["without", "data"]), []
    for term, data in cases:
        without, with_it = by_case.get_group((term, data)), by_case.get_group(("nothing", data))
        rmse, se = ratio(without["error"], with_it["error"])
        rows.append(
            {
                "without": term,
                "data": data,
                "rmse": rmse,
                "rmse_se": se,
                "width": without["width"].mean() / with_it["width"].mean(),
                "coverage": without["covered"].mean(),
                "coverage with it": with_it["covered"].mean(),
            }
        )
    return pd.DataFrame(rows)


if __name__ == "__main__":
    main(term_worth)
