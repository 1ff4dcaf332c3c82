"""Records what SciPy and statsmodels give on seeded cases, for memsweep's statistics to match.

uv run --with scipy --with statsmodels record.py > recorded.jsonl
"""

import json

import numpy as np
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats import contingency_tables, inter_rater, multitest, proportion

random = np.random.default_rng(7)


def record(kind, given, expected):
    print(
        json.dumps(
            {"kind": kind, "given": given, "expected": expected}, default=lambda it: it.tolist()
        )
    )


for histories in (2, 3, 10, 10, 25):
    sizes = random.integers(2, 9, histories)
    history = np.repeat(np.arange(histories), sizes)
    values = np.round(
        np.clip(
            random.normal(0.5, 0.1, histories)[history] + random.normal(0, 0.1, len(history)), 0, 1
        ),
        2,
    )
    weights = random.integers(1, 5, len(history))
    fit = sm.WLS(values, np.ones(len(values)), weights).fit(
        cov_type="cluster", cov_kwds={"groups": history}, use_t=True
    )
    record("clustered", [values, weights, history], np.clip(fit.conf_int()[0], 0, 1))
    means = [values[history == h].mean() for h in range(histories)]
    record(
        "clustered",
        [values, 1 / sizes[history], history],
        np.clip(stats.ttest_1samp(means, 0).confidence_interval(), 0, 1),
    )
    record("paired", [values - 0.5], list(stats.ttest_1samp(values - 0.5, 0).confidence_interval()))

for right, asked in ((0, 1), (0, 50), (3, 5), (24, 24), (326, 589)):
    record("wilson", [[right, asked]], proportion.proportion_confint(right, asked, method="wilson"))

for b, c in ((0, 1), (0, 6), (7, 7), (3, 14), (120, 95), (700, 820), (40, 1400)):
    record("mcnemar", [[b, c]], [contingency_tables.mcnemar([[0, b], [c, 0]], exact=True).pvalue])

for count, shift in ((2, 0.3), (8, 0.2), (9, 0.1), (16, 0.1), (40, 0.1), (150, 0.04), (150, 0.0)):
    differences = np.round(random.normal(shift, 0.3, count), 1)
    test = stats.permutation_test(
        (differences,), np.sum, permutation_type="samples", n_resamples=200_000, rng=random
    )
    record("permutation" if count <= 16 else "resampled", [differences], [test.pvalue])

for count in (1, 4, 12):
    family = np.round(random.random(count) ** 3, 3)
    record("holm", [family], multitest.multipletests(family, method="holm")[1])

for table in ([[20, 5], [10, 15]], [[1, 9], [8, 2]], [[0, 3], [0, 40]], [[300, 11], [7, 29]]):
    record("kappa", table, [inter_rater.cohens_kappa(np.array(table), return_results=False)])

for strata in (((221, 361), (600, 784), (150, 377)), ((190, 200), (10, 200))):
    samples = [np.arange(asked) < right for right, asked in strata]
    interval = stats.bootstrap(
        samples,
        lambda *drawn, axis: np.concatenate(drawn, axis).mean(axis),
        method="percentile",
        n_resamples=50_000,
        batch=5000,
        rng=random,
    ).confidence_interval
    record("bootstrap", strata, list(interval))
