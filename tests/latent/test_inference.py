"""Each kind of inference, under random weights, against a plain sum over every node's value."""

import itertools

import numpy as np
import pytest
from scipy.special import expit, log_softmax, logsumexp

from tabular_rl import Rollouts
from tabular_rl.factor_graph import NotMixedWarning, TooWideError
from tabular_rl.latent import Bits, Factor, LatentModel
from tabular_rl.latent.fitted import template_of
from tabular_rl.latent.inference.gibbs import GibbsChains
from tabular_rl.latent.inference.methods import exact_inference
from tabular_rl.latent.inference.tempering import Ladders
from tabular_rl.latent.structure.template import Weights
from tabular_rl.latent.structure.unrolled import Unrolled

LENGTHS = [3, 1, 2]


def alarms(steps):
    return np.column_stack([steps.extras["alarm"], np.where(steps.action == 0, np.nan, steps.reward > 0)])


def warm(steps, bit):
    return bit * steps.extras["heat"]


ICE = Bits("ice", 3, which=lambda steps: steps.state - 1, events=alarms, neighbours=[(0, 1), (2, 1)])
MODELS = {
    "episode": ([Bits("a", 3, neighbours="all")], []),
    "step": ([Bits("w", 2, per="step")], []),
    "mixed": ([Bits("w", 2, per="step", neighbours="all"), Bits("a", 2, events=alarms, neighbours=[(0, 1)])], []),
    "factors": (
        [Bits("a"), Bits("w", per="step")],
        [Factor("w", warm), Factor(["w", "a"], lambda steps, w, a: w * (1 - a) * (1 + steps.action))],
    ),
    "which": ([ICE], []),
    "which and others": ([ICE, Bits("a", events=alarms), Bits("w", 2, per="step", which=lambda s: s.action)], []),
}


def log_of(rng, lengths):
    episode = np.arange(len(lengths)).repeat(lengths)
    path = rng.integers(4, size=len(episode) + 1)
    extras = {"alarm": rng.random(len(episode)) < 0.5, "heat": rng.normal(size=len(episode))}
    action, reward = rng.integers(2, size=(2, len(episode)))
    return Rollouts(episode, path[:-1], action, reward, path[1:], n_states=4, n_actions=2, extras=extras)


def random_model(name, seed):
    """A model with random weights, and a short log."""
    rng = np.random.default_rng(seed)
    fitted = LatentModel(*MODELS[name], seed=0).fit(log_of(rng, [60] * 10)).fitted
    template = template_of(fitted.reader, [1.0] * len(fitted.reader.factors))
    base, effects = rng.normal(size=len(template.alternatives)), rng.normal(size=template.acts_on.shape)
    weights = Weights(base, effects * template.acts_on, 0.7 * rng.normal(size=len(template.prior)))
    uncentred = fitted.reader._replace(centres=[[0] * len(factor.bits) for factor in fitted.reader.factors])
    return LatentModel.from_fitted(fitted._replace(weights=weights, reader=uncentred)), log_of(rng, LENGTHS)


def by_enumeration(model, rollouts):
    """For one episode, straight from the model's definition: its log-likelihood, and each family's probabilities."""
    fitted, length = model.fitted, len(rollouts)
    template, (base, effects, weights), prior = fitted.template, fitted.weights, fitted.template.prior
    n_episode, n_step = template.n_episode_bits, template.n_step_bits
    nodes = np.array(list(itertools.product((0, 1), repeat=n_episode + length * n_step)))
    step_bits = nodes[:, n_episode:].reshape(len(nodes), length, n_step)
    bits = np.concatenate([nodes[:, None, :n_episode].repeat(length, axis=1), step_bits], axis=2)
    by_name = {name: bits[..., own.start : own.stop] for name, own in template.bits.items()}

    log_prior = nodes[:, :n_episode] @ prior.biases(weights)
    for column, (first, after_0, after_1) in enumerate(weights[prior.chain_weight]):
        chain = step_bits[..., column]
        log_odds = np.column_stack([np.full(len(nodes), first), np.where(chain[:, :-1], after_1, after_0)])
        log_prior = log_prior + np.log(expit(np.where(chain, log_odds, -log_odds))).sum(axis=1)
    for family in template.families:
        spins, coupling = 2 * by_name[family.name][:, : 1 if family.per == "episode" else None] - 1, model.couplings
        for one, other in family.pairs:
            weight = coupling[family.name] if family.shares_coupling else coupling[family.name][one, other]
            log_prior = log_prior + weight * (spins[..., one] * spins[..., other]).sum(axis=1)
    for factor, weight in zip(model.factors, model.factor_weights, strict=True):
        log_prior = log_prior + weight * factor.feature(rollouts, *(by_name[n][..., 0] for n in factor.bits)).sum(
            axis=1
        )

    slot_values = []
    for family in model.bits:
        own = by_name[family.name]
        which = None if family.which is None else family.which(rollouts)
        slot_values.append(own if which is None else (own[:, np.arange(length), which] * (which >= 0))[..., None])
    slot_values, observed, log_joint = np.concatenate(slot_values, axis=2), fitted.reader.read(rollouts), log_prior
    for step, drawn in zip(observed.step, observed.alternative, strict=True):
        rivals = np.flatnonzero(template.alternatives.group == template.alternatives.group[drawn])
        logits = base[rivals] + slot_values[:, step] @ effects[rivals].T
        log_joint = log_joint + log_softmax(logits, axis=1)[:, drawn - rivals[0]]
    posterior = np.exp(log_joint - logsumexp(log_joint))
    ones = {
        f.name: np.tensordot(posterior, by_name[f.name], 1)[: 1 if f.per == "episode" else None] for f in model.bits
    }
    return logsumexp(log_joint) - logsumexp(log_prior), ones


def expected_of(model, rollouts):
    totals, ones = zip(*(by_enumeration(model, rollouts.select([each])) for each in range(len(LENGTHS))), strict=True)
    return sum(totals), {name: np.concatenate([each[name] for each in ones]) for name in ones[0]}


def repeated(rollouts, times):
    return rollouts.select(np.tile(np.arange(rollouts.n_episodes), times))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", [name for name in MODELS if name != "which and others"])
def test_exact_inference(name, seed):
    model, rollouts = random_model(name, seed)
    total, ones = expected_of(model, rollouts)
    assert model.log_likelihood(rollouts, method="exact") == pytest.approx(total, abs=1e-9)
    for family, found in model.predict_proba(rollouts, method="exact").items():
        np.testing.assert_allclose(found, ones[family], atol=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_gibbs_sampling_and_annealing(name):
    model, rollouts = random_model(name, 0)
    total, ones = expected_of(model, rollouts)
    for family, found in model.predict_proba(repeated(rollouts, 100), method="gibbs").items():
        np.testing.assert_allclose(found.reshape(100, *ones[family].shape).mean(axis=0), ones[family], atol=0.015)
    sampled = model.log_likelihood(repeated(rollouts, 100), method="gibbs")
    assert abs(sampled - 100 * total) < sampled.error < 0.03 * abs(100 * total)


@pytest.mark.parametrize("name", MODELS)
def test_the_graph_of_an_episode(name):
    model, rollouts = random_model(name, 1)
    episode = rollouts.select([0])
    ones = by_enumeration(model, episode)[1]
    in_order = [
        np.hstack([np.empty((rows, 0))] + [ones[f.name] for f in model.bits if f.per == per]).ravel()
        for per, rows in (("episode", 1), ("step", LENGTHS[0]))
    ]
    np.testing.assert_allclose(
        model.graph(episode).marginals(method="exact")[:, 1], np.concatenate(in_order), atol=1e-9
    )


@pytest.mark.parametrize("name", [name for name in MODELS if name != "which and others"])
def test_sampled_features_average_to_the_exact_ones(name):
    model, rollouts = random_model(name, 2)
    rng, weights = np.random.default_rng(0), model.fitted.weights
    unrolled = Unrolled(model.fitted.template, model.fitted.reader.read(repeated(rollouts, 500)))
    offsets = rng.normal(size=unrolled.n_nodes)
    exact, chains = exact_inference(unrolled, "exact", 0).expectations(weights, offsets), GibbsChains(unrolled, rng)
    sampled = [chains.expectations(weights, offsets) for _ in range(70)][20:]
    for part in ("events", "chains", "edges", "step_factors"):
        mean = np.mean([getattr(each, part) for each in sampled], axis=0)
        np.testing.assert_allclose(mean / 500, np.array(getattr(exact, part)) / 500, atol=0.04)


def model_with(bits, effects, prior=None):
    """Its bits explain columns of alarms, and have these (columns, bits) effects on their log-odds."""
    log = alarm_log(np.random.default_rng(0).random((40, 5, len(effects))) < 0.5)
    fitted = LatentModel(bits, seed=0).fit(log).fitted
    by_alternative = np.stack([0 * effects, effects], axis=1).reshape(-1, effects.shape[1])
    prior = fitted.template.prior.start if prior is None else np.array(prior)
    weights = Weights(-by_alternative.sum(axis=1) / 2, by_alternative, prior)
    return LatentModel.from_fitted(fitted._replace(weights=weights))


def alarm_log(rings):
    """From (episodes, steps, columns) booleans."""
    episode = np.arange(len(rings)).repeat(rings.shape[1])
    extras = {f"alarm {number}": column.ravel() for number, column in enumerate(np.moveaxis(rings, 2, 0))}
    return Rollouts(episode, *[0 * episode] * 4, extras=extras)


def all_alarms(steps):
    return np.column_stack(list(steps.extras.values()))


@pytest.mark.parametrize(
    "effects",
    [
        [[3, 3], [0.3, -0.3]],  # 10 or 01
        [[3, -3], [0.3, 0.3]],  # 00 or 11
        [[4, 2, 2], [0, 3, -3], [0.3, -0.2, -0.2]],  # 100 or 011, which no pair joins
    ],
)
def test_explanations_that_differ_in_several_bits(effects):
    effects = np.array(effects, dtype=float)
    model = model_with(Bits("a", effects.shape[1], events=all_alarms), effects)
    rollouts = alarm_log(np.random.default_rng(1).random((8, 40, len(effects))) < 0.5)
    exact, sampled = (model.predict_proba(rollouts, method=method)["a"] for method in ("exact", "gibbs"))
    assert (np.abs(exact - 0.5) < 0.4).mean() > 0.5
    np.testing.assert_allclose(sampled, exact, atol=0.07)


def test_chains_that_never_mix_give_a_warning():
    """Tempering weakens the events, but not a coupling."""
    frozen = Bits("a", 2, events=all_alarms, neighbours="all")
    model = model_with(frozen, 0.1 * np.eye(2), prior=[0, 0, 30.0])
    with pytest.warns(NotMixedWarning, match="1 of the episodes"):
        model.predict_proba(alarm_log(np.array([[[True, False]]])), method="gibbs")


@pytest.mark.parametrize("name", MODELS)
def test_parallel_tempering(name):
    model, rollouts = random_model(name, 0)
    unrolled, ones = (
        Unrolled(model.fitted.template, model.fitted.reader.read(rollouts)),
        expected_of(model, rollouts)[1],
    )
    ladders = Ladders(unrolled, model.fitted.weights, np.zeros(unrolled.n_nodes), 200, 3, np.random.default_rng(0))
    found = ladders.run(50).mean(axis=0)
    for family in unrolled.template.families:
        np.testing.assert_allclose(unrolled.of_family(found, family), ones[family.name], atol=0.025)


def test_exact_inference_is_refused_where_it_does_not_apply():
    model, rollouts = random_model("which and others", 0)
    with pytest.raises(TooWideError, match="method='gibbs'"):
        model.predict_proba(rollouts, method="exact")


@pytest.mark.parametrize("method", ["exact", "gibbs"])
def test_labels_are_conditioned_on(method):
    model, rollouts = random_model("step", 0)
    episode = rollouts.select([0])
    found = model.predict_proba(episode, {"w": {1: (1, np.nan)}}, method=method)["w"]
    expected = model.graph(episode).marginals({2: 1})[:, 1]
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-9 if method == "exact" else 0.06)
