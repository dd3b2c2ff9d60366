"""A reader's rule means the same compiled as in NumPy, or is refused with the true cause."""

import itertools
import random
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pytest
from scipy import stats

import ubal
from tests.support import assert_close, random_task
from ubal import dM, dW, mix, sigmoid

TASK, SIZES, ENCODER = random_task((5, 3), 7), (5, 4, 3), ubal.tasks.encoder(4)


def trained(rule, engine, sizes=SIZES, task=TASK, epochs=2, **options):
    net = ubal.Network.random(sizes, 0.5 if sizes[1] < 99 else 0.1, dtype=float)
    ubal.train(net, rule, task, epochs, engine=engine, **options)
    return net


def rule_from(update):
    return type("Own", (ubal.Rule,), {"update": update, "calls": 0})(0.1)


# Generated rules

NUMBERS = [
    *(
        "({n} + {n})",
        "({n} - {n})",
        "({n} * {n})",
        "({n} / (2 + abs({n})))",
        "(-{n})",
        "({n} ** 2)",
    ),
    *(
        "(0.3 * {n})",
        "(0 * {n})",
        "({n} + 1)",
        "np.tanh({n})",
        "sigmoid({n})",
        "np.maximum({n}, 0)",
    ),
    *("np.minimum({n}, {n})", "np.clip({n}, 0.2, None)", "np.where({b}, {n}, {n})", "({n} - {b})"),
    *("(0.5 * {b})", "({b} * {n})", "mix(self.k, {n}, {n})", "(self.k * {n})", "({b} + 1)"),
    *("({n} @ net.W[1] @ net.M[1])", "({b} @ net.M[0] @ net.M[0].T)", "({n} + net.b[0])"),
    *("({n} + 0.1 * net.noise(h))", "({n} - {n}.mean(axis=1, keepdims=True))"),
]
BOOLEANS = [
    *("({b} + {b})", "({b} * {b})", "({b} | {b})", "({b} & {b})", "({b} ^ {b})", "(~{b})"),
    *("({n} > 0.31)", "({n} <= 0.47)", "np.where({b}, {b}, {b})", "np.maximum({b}, {b})"),
    *("({b} + True)", "({b} == {b})", "({b} > {b})", "abs({b})"),
]
STATEFUL = [
    *("(count(self) * {n})", "({n} * (next(ticks) < 9))", "({n} * (np.random.rand() < 2))"),
    *("({n} + remembered.setdefault('h', h[:1]))", "({n} * (len(log.append(1) or log) < 9))"),
]


def count(rule):
    rule.calls += 1
    return rule.calls < 9


def expression(rng, kind, depth, stateful):
    if depth == 0:
        return rng.choice(["h", "g"] if kind == "n" else ["(h > 0.5)", "(g > 0.5)"])
    text = rng.choice(NUMBERS + STATEFUL * stateful if kind == "n" else BOOLEANS)
    for inner in "nb":
        while f"{{{inner}}}" in text:
            part = expression(rng, inner, rng.randrange(depth), stateful)
            text = text.replace(f"{{{inner}}}", part, 1)
    return text


def generated(seed, stateful):
    rng = random.Random(seed)
    error, pre = (expression(rng, rng.choice("nnb"), 3, stateful) for _ in range(2))
    source = f"""
class Generated(ubal.Rule):
    k: float = 0.4
    calls = 0

    def update(self, net, x, y):
        h, g = net.up(0, x), net.down(1, y)
        yield dW(0, {rng.choice(["x", "x > 0.5"])}, {rng.choice(["0.1 * ", ""])}{error})
        yield dW(1, {pre}, 0.3 * (y - net.up(1, h)))
        yield dM(1, y, 0.1 * (h - g), decay=0.01 * h**2)
"""
    names = {**globals(), "ticks": itertools.count(), "remembered": {}, "log": []}
    exec(source, names)
    return names["Generated"](), any(
        word in source for word in ("count(", "ticks", "rand", "remem", "log.")
    )


@pytest.mark.parametrize("seeds", np.arange(240).reshape(4, -1).tolist(), ids="abcd")
def test_a_generated_rule_compiles_to_the_same_result_or_is_refused(seeds):
    refused = 0
    for seed in seeds:
        rule, keeps_state = generated(seed, stateful=seed % 3 == 0)
        options = {"batch_size": 1 + seed % 4, "schedule": (lambda t: 0.5) if seed % 2 else None}
        if keeps_state:
            refused += 1
            with pytest.raises(ubal.NotCompilable, match="changes .* from call to call|not known"):
                trained(rule, "compiled", **options)
            trained(rule, "numpy", **options)
        else:
            ours, plain = (trained(rule, engine, **options) for engine in ("compiled", "numpy"))
            assert_close(ours, plain, 1e-8)
            assert not np.allclose(ours.flat(), ubal.Network.random(SIZES).flat())
    assert 0 < refused < len(seeds) / 2


@dataclass(frozen=True)
class Blend(ubal.Rule):
    k: float = 0.0

    def update(self, net, x, y):
        _, h, out = net.forward_pass(x)
        yield dW(1, mix(self.k, h * h, 3 * h), 0.7 * mix(self.k, y - h @ net.W[1], 3 * (y - out)))


def test_a_row_of_a_sweep_does_not_depend_on_the_other_rows():
    rules = [Blend(), *(generated(seed, False)[0] for seed in range(20))]
    for rule in rules:
        together = ubal.sweep(rule, TASK, {"k": [0.0, 0.3, 1.0]}, 4, 3, 3)
        for row, k in ((0, 0.0), (2, 1.0)):
            assert ubal.sweep(rule, TASK, {"k": [k]}, 4, 3, 3).error[0] == together.error[row]


# State, chance and plain bugs


def counter(self, net, x, y):
    self.calls += 1
    yield dW(1, net.up(0, x), (self.calls < 1000) * y)


def coin(self, net, x, y):
    yield dW(1, net.up(0, x), y if np.random.default_rng().random() < 0.5 else 2 * y)


def numpys_coin(self, net, x, y):
    yield dW(1, net.up(0, x), (1 + np.random.rand()) * y)  # noqa: NPY002


def pythons_coin(self, net, x, y):
    yield dW(1, net.up(0, x), y if random.random() < 0.5 else 2 * y)


def scipys_coin(self, net, x, y):
    yield dW(1, net.up(0, x), (1 + stats.bernoulli.rvs(0.5)) * y)


def by_age(self, net, x, y):
    yield dW(1, net.up(0, x), y / (1 + getattr(net, "epochs", 0)))


def clipping(self, net, x, y):
    net.b[1] = np.clip(net.b[1], -5, 5)
    yield dW(1, net.up(0, x), y)


@dataclass
class Gate:
    def __post_init__(self):
        self.open = 1 + np.random.default_rng().random()


def gated(self, net, x, y):
    yield dW(1, net.up(0, x), Gate().open * y)


def widening(self, net, x, y):
    h = net.up(0, x)
    start, steps = [h.mean(axis=1, keepdims=True)], ubal.Settling(0.5, 0, 5)
    yield dW(1, ubal.settle(lambda state: [sigmoid(state[0] + h)], start, steps)[0], y)


def careless(self, net, x, y):
    try:
        size = len(x)
    except TypeError:
        size = 1
    yield dW(1, net.up(0, x), y / size)


def counting_steps(self, net, x, y):
    steps = []

    def pull(state):
        steps.append(1)
        return [net.up(0, x) / len(steps)]

    yield dW(1, ubal.settle(pull, [0 * net.up(0, x)], ubal.Settling())[0], y)


def nets_coin(self, net, x, y):
    yield dW(1, net.up(0, x), y if net.rng.random() < 0.5 else 2 * y)


def previous(self, net, x, y):
    yield dW(1, self.last if self.calls else net.up(0, x), y)
    self.last, self.calls = net.up(0, x), 1


def cooling(self, net, x, y):
    steps = 0

    def pull(state):
        nonlocal steps
        steps += 1
        return [net.up(0, x) * (1 if steps < 5 else 0.5)]

    yield dW(1, ubal.settle(pull, [0 * net.up(0, x)], ubal.Settling())[0], y)


def tying(self, net, x, y):
    net.M[1] = net.W[1].T.copy()
    yield dW(1, net.up(0, x), y)


def by_batch(self, net, x, y):
    yield dW(1, net.up(0, x), y * (1 if x.shape[0] == 1 else 0.5))


def own_decay(self, net, x, y):
    yield dW(1, net.up(0, x), y, decay=np.array([0.1, 0, 0.2]))


def by_norm(self, net, x, y):
    yield dW(1, net.up(0, x), y / np.linalg.norm(net.W[1]))


@pytest.mark.parametrize(
    ("update", "cause"),
    [
        (counter, "self.calls"),
        (coin, "default_rng"),
        (scipys_coin, "bernoulli"),
        (by_age, "getattr"),
        (clipping, "assigns to the net"),
        (gated, "Gate"),
        (widening, "changes width"),
        (careless, "try or with"),
        (counting_steps, "pull changes steps"),
        (pythons_coin, "random.random, which"),
        (numpys_coin, "uses np.random.rand, which"),
        (nets_coin, "net.rng"),
        (previous, "self.last"),
        (cooling, "pull changes steps"),
        (tying, r"net.M\[1\]"),
        (by_batch, "number of patterns"),
        (own_decay, "array of its own"),
        (by_norm, "weights compile only"),
    ],
)
def test_a_refusal_names_the_cause_and_its_advice_works(update, cause):
    rule = rule_from(update)
    for _ in range(5):
        with pytest.raises(ubal.NotCompilable, match=f'(?s){cause}.*engine="numpy"'):
            ubal.train_many(rule, TASK, 4, engine="compiled")
    assert vars(rule) == {"learning_rate": 0.1}
    assert not np.allclose(trained(rule, "numpy").W[1], ubal.Network.random(SIZES).W[1])


def test_what_is_no_state_compiles():
    class Cached(ubal.Rule):
        @cached_property
        def rate(self):
            return 0.5 * self.learning_rate

        def update(self, net, x, y):
            yield dW(1, net.up(0, x), self.rate * y / np.size(net.W[1]) * np.shape(net.M[0])[1])

    assert_close(trained(Cached(), "compiled"), trained(Cached(), "numpy"), 1e-12)


@pytest.mark.parametrize("engine", ["compiled", "numpy"])
def test_a_plain_bug_is_reported_as_itself(engine):
    def misspelt(self, net, x, y):
        yield dW(1, net.up(0, x), self.nugde * y)

    def forgetful(self, net, x, y):
        yield dW(1, net.up(0, x), y)
        dM(1, y, net.up(0, x))

    with pytest.raises(AttributeError, match="nugde"):
        trained(rule_from(misspelt), engine)
    with pytest.raises(TypeError, match=r"line \d+ and never yields"):
        trained(rule_from(forgetful), engine)


def test_a_rule_that_ignores_a_softmax_output_is_not_refused():
    rule = rule_from(lambda self, net, x, y: [dW(1, net.forward_pass(x)[1], y)])
    assert ubal.train_many(rule, ENCODER, 9, 2, 2, output="softmax").network(0).output == "softmax"


def test_a_rule_may_pick_among_its_parents_changes():
    class ForwardOnly(ubal.UBAL):
        def update(self, net, x, y):
            return [change for change in super().update(net, x, y) if change.matrix == "W"]

    assert np.array_equal(trained(ForwardOnly(), "compiled").M[0], ubal.Network.random(SIZES).M[0])


def test_booleans_are_summed_over_a_batch():
    rule = rule_from(lambda self, net, x, y: [dW(0, x > 0.5, net.up(0, x) > 0.5)])
    net = ubal.Network.random(SIZES)
    expected = 1.0 * (TASK.x > 0.5).T @ (net.up(0, TASK.x) > 0.5)
    assert expected.max() > 1 and np.array_equal(rule.changes(net, TASK.x, TASK.y).W[0], expected)


# Settings


def test_a_default_without_an_annotation_counts():
    class Plain(ubal.UBAL):
        learning_rate = 0.01

    @dataclass(frozen=True)
    class Decorated(ubal.GeneRec):
        learning_rate = 0.01
        settling = ubal.Settling(0.5)

    class Undecorated(Plain):
        nudge: float = 2.0

    assert [kind().learning_rate for kind in (Plain, Decorated, Undecorated)] == [0.01] * 3
    assert Plain(3).learning_rate == 3 and Undecorated(nudge=3).nudge == 3
    assert Decorated(1, "chl").settling.step == 0.5


def test_an_attribute_set_by_hand_reaches_a_sweep():
    class Gained(ubal.UBAL):
        gain = 0

        def update(self, net, x, y):
            for c in super().update(net, x, y):
                yield (dW if c.matrix == "W" else dM)(c.layer, c.pre, self.gain * c.error)

    rule = Gained()
    rule.gain = 1
    table = ubal.sweep(rule, ENCODER, {"learning_rate": [1, 2]}, n_nets=20, max_epochs=500)
    assert list(table.success_rate) == [1, 1]


def test_a_setting_may_hold_what_cannot_be_hashed():
    @dataclass(frozen=True)
    class Gains:
        values: list

    @dataclass(frozen=True)
    class Configured(ubal.Backprop):
        gains: Gains = Gains([1.0, 2.0])

    table = ubal.sweep(Configured(), ENCODER, {"learning_rate": [1, 2]}, 4, 3, 500)
    assert list(table.success_rate) == [1, 1]
    assert ubal.train_many(Configured(), ENCODER, 4, 3).success_rate == 1


def test_random_settings_keep_none():
    sample = ubal.random_settings(6, {"hidden_rate": [None, 0.5]})
    table = ubal.sweep(ubal.Backprop(), ENCODER, sample, n_nets=2, max_epochs=2)
    assert set(sample.hidden_rate) == set(table.hidden_rate) == {None, 0.5}


@pytest.mark.parametrize(
    ("engine", "options"),
    [
        ("compiled", {}),
        ("numpy", {"batch_size": 10}),
        ("compiled", {"schedule": lambda t: 1, "batch_size": 10}),
    ],
)
def test_a_tiny_decay_is_not_rounded_away(engine, options):
    rule = rule_from(lambda self, net, x, y: [dW(0, x, 0 * y, decay=2e-8)])
    net, task = ubal.Network.random((5, 3), dtype="f4"), random_task((5, 3), 1000)
    start = net.W[0].copy()
    for _ in range(40):  # in pieces, each of which is owed little more than one quantum
        ubal.train(net, rule, task, 1, engine=engine, **options)
    np.testing.assert_allclose(1 - net.W[0] / start, 40_000 * 2e-8, rtol=0.08)
    runs = ubal.train_many(rule, task, (), 20, 40)
    np.testing.assert_allclose(
        1 - runs.network(7).W[0] / runs.initial_network(7).W[0], 8e-4, rtol=0.08
    )


# A rule's own units


@dataclass(frozen=True)
class ByHand(ubal.Rule):
    unit: object = np.tanh

    def update(self, net, x, y):
        h = self.unit(x @ net.W[0] + net.b[0])
        yield dW(1, h, self.learning_rate * (y - sigmoid(h @ net.W[1] + net.b[1])))


@pytest.mark.parametrize("engine", ["compiled", "numpy"])
def test_a_rule_with_its_own_units_is_scored_by_them_or_refused(engine, tmp_path):
    class Responding(ByHand):
        def respond(self, net, x):
            return sigmoid(self.unit(x @ net.W[0] + net.b[0]) @ net.W[1] + net.b[1])

    def run(rule, **units):
        return ubal.train_many(rule, ENCODER, 6, 3, 300, engine=engine, **units)

    for unit, mend in (
        (np.tanh, "activation='tanh'"),
        (lambda z: z * (z > 0), "activation='relu'"),
        (np.abs, "Give the rule a method respond"),
    ):
        with pytest.raises(ValueError, match=mend):
            run(ByHand(unit=unit))
    with pytest.raises(ValueError, match="own units in layer 2"):
        run(ByHand(), activation="tanh", output="softmax")
    named, own = run(ByHand(), activation="tanh"), run(Responding())
    assert named.success_rate == 1 and np.array_equal(named.epochs, own.epochs)
    own.network(0).save(tmp_path / "net")
    with pytest.raises(ValueError, match=r"pass rule=Responding"):
        ubal.Network.load(tmp_path / "net")
    loaded = ubal.Network.load(tmp_path / "net", Responding())
    np.testing.assert_allclose(loaded.forward(ENCODER.x), named.network(0).forward(ENCODER.x), 1e-4)


# The NumPy engine as a way out


class Momentum(ubal.Rule):
    def initial_state(self, net):
        return {"velocity": np.zeros_like(net.W[0])}

    def update(self, net, x, y):
        net.state["velocity"] = 0.9 * net.state["velocity"] + x.T @ (y - net.respond(x))
        yield ubal.add_to(net.W[0], self.learning_rate * net.state["velocity"])


def test_momentum_equals_a_loop_by_hand_and_is_each_nets_own(tmp_path):
    options = {"shuffle": False, "engine": "numpy", "stop_when_solved": False}
    ubal.train_many(Momentum(0.1), TASK, (), 3, 2, **options).save(tmp_path / "runs")
    first = ubal.Runs.load(tmp_path / "runs")
    runs = ubal.train_many(Momentum(0.1), TASK, max_epochs=3, start=first, **options)
    for k in range(3):
        start = first.initial_network(k)
        W, velocity = start.W[0].astype(float), 0
        for x, y in 5 * [*zip(TASK.x, TASK.y)]:
            velocity = 0.9 * velocity + np.outer(x, y - sigmoid(x @ W + start.b[0]))
            W += 0.1 * velocity
        np.testing.assert_allclose(runs.network(k).W[0], W, atol=1e-12)


def test_state_on_the_rule_is_not_shared_between_nets():
    class Tiring(ubal.Rule):
        seen = []

        def update(self, net, x, y):
            self.seen.append(1)
            yield dW(0, x, (len(self.seen) <= 7) * (0 * y + 1))

    with pytest.raises(ubal.NotCompilable, match="self.seen"):
        ubal.train_many(Tiring(), TASK, (), engine="compiled")
    runs = ubal.train_many(Tiring(), TASK, (), 3, 2, engine="numpy", stop_when_solved=False)
    for k in range(3):
        np.testing.assert_allclose(runs.network(k).b[0] - runs.initial_network(k).b[0], 7)


def test_ojas_rule_finds_the_first_principal_component():
    class Oja(ubal.Rule):
        def update(self, net, x, y):
            h = net.respond(x)
            yield dW(0, x, self.learning_rate * h, bias=False, decay=self.learning_rate * h**2)

    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 3)) @ [[2, 1, 0], [0, 0.5, 0.3], [0, 0, 0.4]]
    net = ubal.Network.random((3, 2), "fan-in", input="linear", output="linear")
    ubal.train(
        net,
        Oja(0.002),
        ubal.Task(x, x[:, :2], bounded=False),
        20,
        8,
        rate_decay=0.8,
        engine="compiled",
    )
    np.testing.assert_allclose(abs(np.linalg.svd(x)[2][0] @ net.W[0]), 1, atol=0.01)


class Dropout(ubal.Rule):
    def update(self, net, x, y):
        h = net.up(0, x)
        h = 2 * h * (net.rng.random(h.shape) < 0.5)
        yield dW(1, h, self.learning_rate * (y - net.up(1, h)))


def test_noise_is_seeded_for_each_net_and_resumes():
    whole, pieces = trained(Dropout(), "numpy", epochs=4), trained(Dropout(), "numpy", epochs=1)
    ubal.train(pieces, Dropout(), TASK, 3, engine="numpy")
    assert_close(whole, pieces, 0)
    options = {"shuffle": False, "engine": "numpy", "max_epochs": 2}
    twins = ubal.train_many(Dropout(), TASK, start=[whole, whole], **options)
    assert not np.allclose(twins.network(0).W[1], twins.network(1).W[1])


class ForwardForward(ubal.Rule):
    """Hinton's (2022), for one layer: it has its own matrix, and tries each label to answer."""

    bidirectional = False

    def initial_state(self, net):
        return {"labels": net.rng.normal(0, 0.5, (net.sizes[-1], net.sizes[1]))}

    def layer(self, net, x, y):
        return np.maximum(x @ net.W[0] + net.b[0] + y @ net.state["labels"], 0)

    def update(self, net, x, y):
        wrong = np.roll(y, net.rng.integers(1, y.shape[1]), axis=1)
        for label, wanted in ((y, 1), (wrong, 0)):
            h = self.layer(net, x, label)
            error = self.learning_rate * (wanted - sigmoid((h**2).sum(1, keepdims=True) - 4)) * h
            yield dW(0, x, error)
            yield ubal.add_to(net.state["labels"], label.T @ error)

    def respond(self, net, x):
        goodness = [(self.layer(net, x, y) ** 2).sum(1) for y in np.eye(net.sizes[-1])]
        return ubal.softmax(np.transpose(goodness))


def test_forward_forward_learns_and_is_scored_by_its_own_readout():
    runs = ubal.train_many(ForwardForward(0.05), ENCODER, 24, 3, 400, engine="numpy")
    assert runs.success_rate == 1 and runs.epochs.min() > 1
    assert ubal.score(runs.network(2), ENCODER)[1] == 1
    with pytest.raises(ubal.NotCompilable, match="cannot be compiled"):
        ubal.train_many(ForwardForward(), ENCODER, engine="compiled")
