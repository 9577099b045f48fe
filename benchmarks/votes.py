"""`LabelModel` beside the majority vote, on seeded tables of many kinds.

    python benchmarks/votes.py [lead | codings | noise] [--first-seed 0] [--tables 30] [--kinds NAME ...]

`lead` prints, for each kind, the worst and the mean of the model's accuracy minus the majority's, in points. An exact
tie, as on an item without votes, scores a half for the model and the majority alike, so that no coin's luck is counted.
A table that the model refuses for its coding is counted, and then fitted with its coding named.

`codings` gives each table as a dense array, signed and then in Snorkel's coding, without naming either. It counts the
signed ones that are refused, and the others that are accepted and score over 2 points less than with the coding named.

`noise` takes tables of 200 items. It gives the lead of the model, and that of a model fitted to 10,000 more items of
the same voters with their true labels. Where the second falls behind the majority, that is the luck of the 200 items.
"""

import argparse

import numpy as np
from scipy import sparse

from tabular_rl.latent import LabelModel

SIZES = (200, 500, 2000, 10_000, 100_000)
# `codings` leaves out tables with more cells. It is the small ones that are hard to read.
MOST_DENSE_CELLS = 500_000


def labels(rng, items, skewed=False):
    balance = rng.choice([0.02, 0.05, 0.1, 0.9, 0.97]) if skewed else rng.uniform(0.25, 0.75)
    return np.where(rng.random(items) < balance, 1, -1)


def answers(rng, truth, accuracies):
    """Votes that are right with these probabilities, which are (items, voters) or (voters,)."""
    is_right = rng.random((len(truth), accuracies.shape[-1])) < accuracies
    return np.where(is_right, truth[:, None], -truth[:, None])


def crowd(rng, truth):
    """3 to 12 voters, each with an accuracy for each class, who may abstain."""
    voters = rng.integers(3, 13)
    by_class = rng.uniform(0.6, 0.9, voters) + rng.choice([0, 0.08]) * rng.uniform(-1, 1, (2, voters))
    votes = answers(rng, truth, by_class[(truth > 0) * 1])
    return votes * (rng.random(votes.shape) >= rng.choice([0, 0.3, 0.6]))


def sparse_crowd(rng, truth):
    """Up to 2,000 voters, some far busier than others, and 3 to 7 votes an item."""
    voters, each = rng.choice([50, 300, 2000]), rng.integers(3, 8)
    activity = rng.lognormal(0, rng.choice([0, 1.5]), voters)
    asked = rng.choice(voters, (len(truth), each), p=activity / activity.sum())
    accuracies = rng.uniform(rng.choice([0.5, 0.7]), 0.95, voters)
    votes = answers(rng, truth, accuracies[asked])
    item = np.arange(len(truth)).repeat(each)
    return sparse.csr_array((votes.ravel(), (item, asked.ravel())), (len(truth), voters)).sign()


def batches(rng, truth):
    """2 to 6 teams, each with a batch of its own. The batches' shares of positives differ, by a little or entirely."""
    teams, size = rng.integers(2, 7), rng.choice([3, 3, 4, 5, 10])
    rank = np.argsort(np.argsort(truth + rng.choice([0.3, 1, 2, 5]) * rng.normal(size=len(truth))))
    is_asked = (rank * teams // len(truth))[:, None] == np.arange(teams).repeat(size)
    is_asked |= rng.random((len(truth), 1)) < rng.choice([0, 0, 0.02, 0.1])
    is_asked &= rng.random(is_asked.shape) < (0.4 if size == 10 else 1)
    return answers(rng, truth, rng.uniform(0.7, 0.95, teams * size)) * is_asked


def hard_items(rng, truth):
    """5 to 12 voters, all of whom can only guess on some of the items."""
    accuracies = rng.uniform(rng.choice([0.75, 0.94]), 0.95, rng.integers(5, 13))
    votes = answers(rng, truth, np.where(rng.random((len(truth), 1)) < rng.uniform(0.1, 0.4), 0.5, accuracies))
    return votes * (rng.random(votes.shape) >= rng.choice([0, 0.3]))


def called_in(rng, truth):
    """A third voter breaks ties, or two verify what the first finds. They are always the same, or come from a pool."""
    pool = rng.choice([3, 3, 5, 12])
    asked = np.argsort(rng.random((len(truth), pool)) if pool > 3 else np.zeros((len(truth), 3)))[:, :3]
    said = answers(rng, truth, rng.uniform(0.75, 0.95, pool)[asked])
    if rng.random() < 0.5:
        said[said[:, 0] == said[:, 1], 2] = 0
    else:
        said[said[:, 0] == rng.choice([-1, -1, 1]), 1:] = 0
    votes = np.zeros((len(truth), pool), dtype=int)
    np.put_along_axis(votes, asked, said, axis=1)
    return votes


def firing_rates(rng, truth, sign):
    """(items, rules) for 2 to 10 rules of one sign, which fire 3 to 30 times as often on their own class."""
    count = rng.integers(2, 11)
    own = rng.choice([0.05, 0.15, 0.35]) * rng.uniform(0.5, 1.5, count)
    return np.where(truth[:, None] == sign, own, own / rng.uniform(3, 30, count))


def rules(rng, truth, signs=(1, -1), spread=0.0):
    """With a `spread`, some items set off all the rules of a sign more readily than others do."""
    columns = []
    for sign in signs:
        rates = firing_rates(rng, truth, sign) * rng.lognormal(-(spread**2) / 2, spread, (len(truth), 1))
        columns.append(sign * (rng.random(rates.shape) < rates))
    return np.hstack(columns)


def exclusive_rules(rng, truth):
    """At most one rule of each sign fires on an item."""
    columns = []
    for sign in (1, -1):
        rates = firing_rates(rng, truth, sign)
        edges = np.cumsum(rates, axis=1) / max(1, rates.sum(axis=1).max() / 0.9)
        columns.append(sign * np.diff(rng.random((len(truth), 1)) < edges, axis=1, prepend=False))
    return np.hstack(columns)


def constant(rng, truth):
    """1 to 3 voters who ignore the item, and say one thing always or on a random share."""
    count = rng.integers(1, 4)
    return rng.choice([-1, 1], count) * (rng.random((len(truth), count)) < rng.choice([0.3, 0.7, 1, 1], count))


def copied(rng, votes, noise=0.0):
    """The votes with 1 to 5 copies of one voter, in each of which a share `noise` of the votes is turned round."""
    copies = votes[:, [rng.integers(votes.shape[1])] * rng.integers(1, 6)]
    return np.hstack([votes, copies * np.where(rng.random(copies.shape) < noise, -1, 1)])


def beside(*parts):
    return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")


# Each kind says whether its classes are skewed, and makes the votes from the true labels.
KINDS = {
    "crowd": (False, crowd),
    "skewed crowd": (True, crowd),
    "sparse crowd": (False, sparse_crowd),
    "skewed sparse crowd": (True, sparse_crowd),
    "rules": (False, rules),
    "skewed rules": (True, rules),
    "rules of one sign": (False, lambda rng, truth: rules(rng, truth, [rng.choice([-1, 1])])),
    "correlated rules": (False, lambda rng, truth: rules(rng, truth, spread=rng.uniform(0.3, 1))),
    "exclusive rules": (False, exclusive_rules),
    "crowd, constants": (False, lambda rng, truth: beside(crowd(rng, truth), constant(rng, truth))),
    "crowd, noisy copies": (False, lambda rng, truth: copied(rng, crowd(rng, truth), rng.uniform(0, 0.15))),
    "crowd, rules": (False, lambda rng, truth: beside(crowd(rng, truth), rules(rng, truth))),
    "rules, copies": (False, lambda rng, truth: copied(rng, rules(rng, truth))),
    "rules, constants": (False, lambda rng, truth: beside(rules(rng, truth), constant(rng, truth))),
    "skewed crowd, copies": (True, lambda rng, truth: copied(rng, crowd(rng, truth))),
    "sparse crowd, constants": (False, lambda rng, truth: beside(sparse_crowd(rng, truth), constant(rng, truth))),
    "skewed sparse crowd, rules": (True, lambda rng, truth: beside(sparse_crowd(rng, truth), rules(rng, truth))),
    "skewed crowd, copies, rules, constants": (
        True,
        lambda rng, truth: beside(copied(rng, crowd(rng, truth)), rules(rng, truth), constant(rng, truth)),
    ),
    "batches": (False, batches),
    "skewed batches": (True, batches),
    "hard items": (False, hard_items),
    "skewed hard items": (True, hard_items),
    "called in": (False, called_in),
    "skewed called in": (True, called_in),
}


def table(kind, seed, items=None):
    """Votes and their true labels."""
    is_skewed, make = KINDS[kind]
    rng = np.random.default_rng([seed, *kind.encode()])
    truth = labels(rng, items or SIZES[seed % len(SIZES)], is_skewed)
    return sparse.csr_array(make(rng, truth)), truth


def score(leanings, truth):
    """The accuracy of the signs of `leanings`, in points."""
    return 50 * np.mean(1 + np.sign(leanings) * truth)


def unless_refused(votes):
    try:
        return LabelModel(seed=0).fit(votes)
    except ValueError:
        return None


def accuracy(model, votes, truth):
    return score(model.predict_proba(votes)[:, 1] - 0.5, truth)


def lead(model, votes, truth):
    return round(accuracy(model, votes, truth) - score(votes.sum(axis=1), truth), 6)


def lead_trial(kind, seed):
    """The model's lead over the majority, and whether it refused the table."""
    votes, truth = table(kind, seed)
    model = unless_refused(votes)
    return lead(model or LabelModel(seed=0, coding="signed").fit(votes), votes, truth), model is None


def codings_trial(kind, seed):
    """Whether the table was tried, whether it was refused if signed, and the points lost by misreading it if binary."""
    votes, truth = table(kind, seed)
    if np.prod(votes.shape) > MOST_DENSE_CELLS:
        return False, False, 0
    signed = votes.toarray()
    binary = np.where(signed == 0, -1, signed > 0)
    loss = 0
    if misread := unless_refused(binary):
        loss = accuracy(LabelModel(seed=0, coding="binary").fit(binary), binary, truth) - accuracy(
            misread, binary, truth
        )
    return True, unless_refused(signed) is None, loss


def noise_trial(kind, seed):
    """The leads of the model, and of one that has learned from true labels, on a small table."""
    votes, truth = table(kind, seed, items=SIZES[0] + 10_000)
    small, rest = slice(SIZES[0]), slice(SIZES[0], None)
    fitted = LabelModel(seed=0, coding="signed").fit(votes[small])
    taught = LabelModel(seed=0, coding="signed").fit(votes[rest], truth[rest])
    return lead(fitted, votes[small], truth[small]), lead(taught, votes[small], truth[small])


def lead_cells(leads):
    return f"{leads.min():+.1f} | {leads.mean():+.1f} | {(leads < -2).sum()} of {len(leads)}"


# Each report has a trial, a heading, and a function from the trials' columns to a row.
REPORTS = {
    "lead": (
        lead_trial,
        "Worst | Mean | Over 2 points behind | Refused",
        lambda leads, refused: f"{lead_cells(leads)} | {refused.sum():.0f}",
    ),
    "codings": (
        codings_trial,
        "Tables | Signed, but refused | Binary, and misread | Worst loss",
        lambda tried, refused, loss: f"{tried.sum():.0f} | {refused.sum():.0f} | {(loss > 2).sum()} | {loss.max():.1f}",
    ),
    "noise": (
        noise_trial,
        "Worst | Mean | Over 2 points behind | Taught: worst | Mean | Over 2 points behind",
        lambda fitted, taught: f"{lead_cells(fitted)} | {lead_cells(taught)}",
    ),
}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", nargs="?", choices=REPORTS, default="lead")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--tables", type=int, default=30, help="of each kind")
    parser.add_argument("--kinds", nargs="+", default=list(KINDS))
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.tables)
    trial, heading, row = REPORTS[arguments.report]
    print(f"| Kind | {heading} |\n|{'---|' * (heading.count('|') + 2)}")
    every_trial = []
    for kind in arguments.kinds:
        trials = [trial(kind, seed) for seed in seeds]
        print(f"| {kind} | {row(*np.transpose(trials))} |", flush=True)
        every_trial += trials
    print(f"| All | {row(*np.transpose(every_trial))} |")
