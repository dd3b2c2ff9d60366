"""UBAL, NUBAL or any rule as a scikit-learn classifier. Needs the `estimator` extra."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from ubal._support import Array, arguments
from ubal.core import Network, Task, one_hot
from ubal.rules.nubal import NUBAL
from ubal.rules.rule import Rule
from ubal.rules.ubal import UBAL
from ubal.training import train, with_settings

# A linear input layer takes standard scores almost as they are up to here, and reins in the rest.
KNEE = 3.0


class UBALClassifier(ClassifierMixin, BaseEstimator):
    """A net with a softmax output, trained by `rule`. Each feature is standardised first.

    - "ubal": sigmoid units. The default β and γ are of the published kind for classification, in
      which the forward hidden weights stay random (notebook 08).
    - "nubal": ReLU units that learn their features (notebook 10), with a weight decay that
      shrinks as the table grows. Use it where the class depends on features in combination.
    - Any `ubal.Rule`: sigmoid units, and the rule's own rates. Tune those, as `rule__decay`.

    `hidden` None is 500 units for "ubal", and otherwise 100. `beta`, `gamma_f` and `gamma_b` are
    for "ubal" only, and as in `ubal.UBAL`. None means 1, except for β = 0 at the output and
    γB = 0 below the top pair, where the echo makes `draw` more faithful.

    `learning_rate` None is 30 / (hidden units), at most 0.3, or for "nubal" 2 / (hidden units), at
    most 0.02; either is divided by √batch_size. `fit` lowers it geometrically to `final_rate`
    times its start. `epochs` None presents about 30,000 patterns, in 10 to 300 epochs; or for
    "nubal" 200,000, in 30 to 100 epochs, and down to 8 if there are many features. A hidden unit's
    net input starts with an SD of about `init_gain`: None is 2, or 0.6 for "nubal".

    After fitting, `network_` is the `ubal.Network`, `rule_` is what trained it, and `history_` is
    its table from `ubal.train`.
    """

    def __init__(
        self,
        hidden: int | Sequence[int] | None = None,
        learning_rate: float | None = None,
        beta: Sequence[float] | None = None,
        gamma_f: Sequence[float] | None = None,
        gamma_b: Sequence[float] | None = None,
        epochs: int | None = None,
        batch_size: int = 1,
        final_rate: float = 0.05,
        init_gain: float | None = None,
        progress: bool = False,
        random_state: Any = None,
        rule: str | Rule = "ubal",
    ) -> None:
        self.hidden = hidden
        self.learning_rate = learning_rate
        self.beta = beta
        self.gamma_f = gamma_f
        self.gamma_b = gamma_b
        self.epochs = epochs
        self.batch_size = batch_size
        self.final_rate = final_rate
        self.init_gain = init_gain
        self.progress = progress
        self.random_state = random_state
        self.rule = rule

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `deep`, a `Rule`'s settings are listed too, as `rule__decay` and so on."""
        names = [f.name for f in fields(self.rule)] if deep and isinstance(self.rule, Rule) else []
        return super().get_params(deep) | {f"rule__{k}": getattr(self.rule, k) for k in names}

    def set_params(self, **params: Any) -> Self:
        """`rule__decay=0.1` replaces the rule, which is frozen, by a copy with that setting."""
        of_rule = {k.removeprefix("rule__"): v for k, v in params.items() if k.startswith("rule__")}
        super().set_params(**{k: v for k, v in params.items() if not k.startswith("rule__")})
        if of_rule:
            arguments.instance("for rule__ settings, rule", self.rule, Rule, "ubal.NUBAL()")
            known = [field.name for field in fields(self.rule)]  # type: ignore[arg-type]
            for name in of_rule:
                arguments.choice("the name after rule__", name.partition("[")[0], known)
            self.rule = with_settings(self.rule, of_rule)  # type: ignore[arg-type]
        return self

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train a new net."""
        features, labels = self._checked(X, y, reset=True)
        default = self._defaults.epochs(*features.shape)
        epochs = arguments.count("epochs", default if self.epochs is None else self.epochs)
        rate_decay = arguments.number("final_rate", self.final_rate, most=1) ** (1 / epochs)
        self._start(unique_labels(labels))
        return self._learn(features, labels, 1.0, epochs, rate_decay)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Train for one pass, at a rate that falls with the patterns seen so far.

        The first call must name all `classes`.
        """
        first = not hasattr(self, "network_")
        if first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit")
        if not first and classes is not None and set(unique_labels(classes)) != set(self.classes_):
            raise ValueError(f"classes must stay {self.classes_}, not {classes}")
        features, labels = self._checked(X, y, reset=first)
        if first:
            self._start(unique_labels(classes))
        return self._learn(features, labels, (1 + self.n_seen_ / 500) ** -0.5, 1, 1.0)

    def predict_proba(self, X: ArrayLike) -> Array:
        """Each class's probability, in the order of `classes_`."""
        check_is_fitted(self, "network_")
        features = validate_data(self, X, reset=False, dtype=np.float64)
        # In float64, so that a row's result does not depend on the rows beside it.
        exact = self.network_.copy()
        for arrays in (exact.W, exact.M, exact.b, exact.d):
            arrays[:] = [array.astype(float) for array in arrays]
        return exact.forward(self._squashed(features))

    def predict(self, X: ArrayLike) -> Array:
        """The most probable class of each row."""
        winners = self.predict_proba(X).argmax(1)
        return self.classes_[winners]

    def draw(self, labels: Any) -> Array:
        """The input that the net draws backward, in the units of X: one row, or one per label."""
        check_is_fitted(self, "network_")
        if not self.rule_.bidirectional:
            raise ValueError(f"{type(self.rule_).__name__} trains no backward pass to draw with")
        drawn = self.network_.backward(one_hot(np.atleast_1d(labels), self.classes_)).astype(float)
        if self.network_.input == "linear":
            scores = KNEE * np.sinh(drawn / KNEE)
        else:
            scores = logit(drawn.clip(1e-6, 1 - 1e-6))
        features = self.scaler_.mean_ + scores * np.sqrt(self.scaler_.var_)
        return features if np.ndim(labels) else features[0]

    def _checked(self, X: ArrayLike, y: ArrayLike, reset: bool) -> tuple[Array, Array]:
        if not isinstance(self.rule, str):
            arguments.instance("rule, if not 'ubal' or 'nubal',", self.rule, Rule, "ubal.BAL()")
        else:
            arguments.choice("rule, if not a ubal.Rule,", self.rule, ("ubal", "nubal"))
        for name in ("beta", "gamma_f", "gamma_b"):
            if self.rule != "ubal" and getattr(self, name) is not None:
                raise ValueError(f"{name} is for rule='ubal' only, so leave it at None")
        features, labels = validate_data(self, X, y, reset=reset, dtype=np.float64)
        check_classification_targets(labels)
        return features, labels

    def _squashed(self, features: Array) -> Array:
        scores = (features - self.scaler_.mean_) / self.scaler_.scale_
        linear = self.network_.input == "linear"
        return KNEE * np.arcsinh(scores / KNEE) if linear else expit(scores)

    @property
    def _defaults(self) -> "_Defaults":
        return _DEFAULTS[self.rule if isinstance(self.rule, str) else "own"]

    def _start(self, classes: Array) -> None:
        if len(classes) < 2:
            raise ValueError("y must hold at least 2 classes, but holds only one class")
        hidden = self._defaults.hidden if self.hidden is None else self.hidden
        sizes = (self.n_features_in_, *arguments.counts("hidden", hidden), len(classes))
        gain = self._defaults.init_gain if self.init_gain is None else self.init_gain
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        net = self._defaults.net(sizes, arguments.number("init_gain", gain), seed)
        if isinstance(self.rule, Rule) and self.rule.symmetric_start:
            net.M = [weights.T.copy() for weights in net.W]
        self.classes_, self.network_, self.scaler_ = classes, net, StandardScaler()
        self.seed_, self.n_seen_ = seed, 0

    def _rate(self, default: float) -> float:
        if self.learning_rate is None:
            return float(default / arguments.count("batch_size", self.batch_size) ** 0.5)
        return arguments.number("learning_rate", self.learning_rate)

    def _ubal(self, share: float) -> Rule:
        net = self.network_
        ones = [1.0] * net.depth
        return UBAL(
            share * self._rate(min(0.3, 30 / net.sizes[-2])),
            [*ones, 0.0] if self.beta is None else self.beta,
            ones if self.gamma_f is None else self.gamma_f,
            [0.0] * (net.depth - 1) + [1.0] if self.gamma_b is None else self.gamma_b,
        )

    def _nubal(self, share: float) -> Rule:
        sizes, n_rows = self.network_.sizes, max(100, self.scaler_.n_samples_seen_)
        rate = share * self._rate(min(0.02, 2 / sizes[-2]))
        prior = min(sizes[0] / 2, 10)  # the more features, the more ways to fit noise
        return NUBAL(
            rate,
            hidden_rate=5 * rate / max(sizes[:-2] or sizes[:1]) ** 0.5,
            drawing_rate=share * min(0.005, 0.05 / arguments.count("batch_size", self.batch_size)),
            decay=min(1, prior * rate / n_rows),
            nudge=0.1,
        )

    def _learn(
        self, features: Array, labels: Array, share: float, epochs: int, rate_decay: float
    ) -> Self:
        net, targets, schedule = self.network_, one_hot(labels, self.classes_), None
        self.scaler_.partial_fit(features)
        if isinstance(self.rule, str):
            self.rule_ = self._nubal(share) if self.rule == "nubal" else self._ubal(share)
        else:
            self.rule_ = self.rule
            if self.learning_rate is not None:
                self.rule_ = with_settings(self.rule, {"learning_rate": self.learning_rate})
            schedule = None if share == 1 else lambda _: share  # it may have several rates
        net.epochs, net.order = 0, None  # these rows have not been shuffled before
        self.history_ = train(
            net,
            self.rule_,
            Task(self._squashed(features), targets, bounded=False),
            epochs,
            self.batch_size,
            seed=self.seed_ + self.n_seen_,
            rate_decay=rate_decay,
            schedule=schedule,
            progress=self.progress,
        )
        self.n_seen_ += epochs * len(features)
        return self


def _sigmoid_net(sizes: Sequence[int], gain: float, seed: int) -> Network:
    net = Network.random(sizes, 1, seed, output="softmax", dtype=np.float32)
    for p in range(net.depth):
        # Squashed standard scores have a mean of about 0.5 and an SD of about 0.2.
        net.W[p] *= gain / 0.2 / sizes[p] ** 0.5 if p + 1 < net.depth else 0.01
        net.b[p] -= 0.5 * net.W[p].sum(0)
        net.M[p] /= sizes[p + 1] ** 0.5
    return net


def _relu_net(sizes: Sequence[int], gain: float, seed: int) -> Network:
    units = {"input": "linear", "activation": "relu", "output": "softmax"}
    net = Network.random(sizes, "fan-in", seed, symmetric=True, dtype=np.float32, **units)
    net.W[0] *= gain
    # Without biases, every unit would bend at the table's mean.
    net.b[0] += np.random.default_rng([seed, 1]).normal(0, gain / 2, sizes[1])
    net.M[0][...] = 0  # so that drawings start at the mean
    return net


def _sigmoid_epochs(n_rows: int, _n_features: int) -> int:
    return int(np.clip(30_000 // n_rows, 10, 300))


def _relu_epochs(n_rows: int, n_features: int) -> int:
    """Many features fit the training rows in few epochs."""
    return int(max(8, np.clip(200_000 // n_rows, 30, 100) * min(1, 25 / n_features)))


class _Defaults(NamedTuple):
    hidden: int
    init_gain: float = 2.0
    net: Callable[[Sequence[int], float, int], Network] = _sigmoid_net
    epochs: Callable[[int, int], int] = _sigmoid_epochs


_DEFAULTS = {
    "ubal": _Defaults(500),
    "nubal": _Defaults(100, 0.6, _relu_net, _relu_epochs),
    "own": _Defaults(100),
}
