"""The image protocol, the search and the arena, and the stored tables that they made."""

from dataclasses import dataclass, replace

import joblib
import numpy as np
import pandas as pd
import pytest

import ubal
from tests.support import ROOT, write_images
from ubal.cli import main
from ubal.experiments import arena, events, hidden, images, mnist, record, resuming, tools, tuning
from ubal.experiments.recipes import Recipe

SMALL = Recipe("a", ubal.NUBAL(0.05, 0.1), (7, 5), "fan-in", 10, 3, activation="relu")


def stored(name):
    return pd.read_csv(ROOT / f"data/results/{name}.csv")


@pytest.fixture
def folder(tmp_path):
    with joblib.parallel_config(backend="sequential"):
        yield write_images(tmp_path / "mnist")


def test_a_recipe_is_the_calls_that_it_stands_for_and_its_net_takes_plain_pixels(folder):
    training, test = ubal.datasets.load_mnist(folder)
    extras = {"input_dropout": 0.1, "hidden_dropout": 0.3, "n_images": 40, "smoothing": 0.2}
    seen = []
    recipe = replace(SMALL, centred=True, schedule="cosine", **extras)
    ours = recipe.train(training, 4, lambda net: seen.append(net.forward(test.x)))

    x, y = training.x[:40], np.where(training.y[:40], 0.82, 0.02)
    units = {"activation": "relu", "output": "softmax", "input": "linear"}
    net = ubal.Network.random((9, 7, 5, 10), "fan-in", 4, **units)
    task, plain = ubal.Task(x - x.mean(0), y, bounded=False), test.x - x.mean(0)
    assert np.allclose(seen[0], net.forward(plain), atol=1e-5)

    def schedule(t):
        return min(1, 3 * t) * np.cos(np.pi * t / 6) ** 2

    ubal.train(net, SMALL.rule, task, 3, 10, seed=4, schedule=schedule, dropout=(0.1, 0.3))
    assert len(seen) == 4 and not np.allclose(seen[0], seen[-1], atol=1e-2)
    assert np.allclose([ours.forward(test.x), seen[-1]], net.forward(plain), atol=1e-4)
    assert np.allclose(ours.backward(test.y), net.backward(test.y) + x.mean(0), atol=1e-4)


def test_settings_are_columns_and_a_net_that_diverges_scores_nothing(folder):
    wild = replace(SMALL, rule=ubal.NUBAL(1e20, 1e20))
    other = replace(SMALL, rule=ubal.UBAL(0.01, (1, 0.7, 0)), hidden=(6,))
    table = images.validate([wild, other], folder)
    assert table.accuracy[0] == 0 and table.hidden_rate[0] == 1e20
    assert table.loc[1, ["beta[1]", "sizes", "seed"]].tolist() == [0.7, "9-6-10", 1000]


def test_an_interrupted_command_goes_on_where_it_stopped(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(record, "RECIPES", dict.fromkeys(record.RECIPES, SMALL))
    train, seeds = Recipe.train, []

    def counted(recipe, training, seed, *rest, **more):
        seeds.append(seed)
        if len(seeds) == 3:
            raise KeyboardInterrupt
        return train(recipe, training, seed, *rest, **more)

    monkeypatch.setattr(Recipe, "train", counted)
    fashion = write_images(tmp_path / "fashion", seed=1)  # so only the data tells the runs apart
    words = ["--nets", 3, "--data", tmp_path, "--fashion", fashion, "--out", tmp_path / "out"]
    command, tables = ["reproduce", "record", *map(str, words)], []
    assert main(command) == 130 and "goes on" in capsys.readouterr().err
    for _ in range(2):
        main(command)
        tables.append(pd.read_csv(tmp_path / "out/record.csv").drop(columns="cpu_seconds"))
    every = [10, 11, 12] * 3 + [5, 6, 7] * 3  # three rules on two sets of images
    assert seeds == every[:3] + every[2:] + every
    pd.testing.assert_frame_equal(*tables)
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"record.csv", "record.png"}


def test_a_kept_run_is_not_taken_for_another(folder, tmp_path):
    recipes = [SMALL, replace(SMALL, smoothing=0.3), replace(SMALL, rule=ubal.NUBAL(0.05, 0.2))]
    with resuming.kept_in(tmp_path / "kept"):
        for recipe in [*recipes, replace(SMALL, method="renamed")]:
            table = images.final([recipe], folder, range(1))
    assert len([*(tmp_path / "kept").iterdir()]) == 3 and table.method[0] == "renamed"


def test_the_search_leaves_its_first_range_and_tries_nothing_twice():
    def merits(settings):
        return [-abs(np.log(s["a"] / 250)) - abs(np.log(s["b"] / 0.0012)) for s in settings]

    best, tried = tuning.climb(merits, [{"a": 0.1, "b": 1}, {"a": 0.3, "b": 1}])
    pairs = [(s["a"], s["b"]) for s, _ in tried]
    assert best == {"a": 300, "b": 0.001} and len(set(pairs)) == len(pairs)
    assert {(100, 0.001), (1000, 0.001), (300, 0.0003), (300, 0.003)} <= set(pairs)
    assert len(tuning.climb(lambda settings: [0] * len(settings), [{"a": 1}])[1]) == 3


def test_a_readers_rule_is_tuned_on_other_seeds_and_scores_what_train_many_gives():
    @dataclass(frozen=True)
    class Mine(ubal.FeedbackAlignment):
        spare_rate: float = 1.0

    table = arena.play({"mine": Mine()}, {"XOR": events.Puzzle((3,), 60, 40, "XOR")}, seed=2)
    assert table.spare_rate.nunique() > 1 and not tuning.at_an_edge(table)
    won = table.iloc[-1]

    def runs(n_nets, seed):
        rule, task = Mine(won.learning_rate, won.hidden_rate), ubal.tasks.xor()
        return ubal.train_many(rule, task, 3, n_nets, 60, won.init_sd, seed, stop_when_solved=False)

    assert 0 < won.score == 100 * runs(40, 2).success_rate < 100
    search = runs(10, 1002).summary()
    assert table.merit.max() == round(search["success_rate"] + search["accuracy"], 3)
    assert tuning.at_an_edge(table[table.init_sd >= won.init_sd]) == [("XOR", "mine")]
    unvaried = table.assign(spare_rate=won.spare_rate)
    assert tuning.at_an_edge(unvaried) and not tuning.at_an_edge(unvaried, some_fixed=True)
    with pytest.raises(TypeError, match="mine"):
        arena.play({"mine": Mine})


def test_the_stored_arena_is_complete_and_is_remade():
    table = stored("arena")
    tests = table[table.stage == "test"]
    every = arena.SMALL | arena.MEDIUM | arena.image_events("", "") | arena.DEEP
    entries = [(e, m) for e in every for m, rule in arena.RULES.items() if every[e].admits(rule)]
    assert [*zip(tests.event, tests.method)] == entries and not tuning.at_an_edge(table)
    for event, method in (("XOR", "Kolen–Pollack"), ("digits, depth 3", "UBAL, XOR setting")):
        new = arena.play({method: arena.RULES[method]}, {event: every[event]})
        old = table[(table.event == event) & (table.method == method)]
        columns = ["learning_rate", "init_sd", "merit", "score"]
        assert np.allclose(new[columns], old[columns], rtol=1e-5, equal_nan=True)


def holds(rows, recipe):
    """Whether these rows of a table have the recipe's settings."""
    shape = ubal.Task(np.zeros((1, 784)), np.zeros((1, 10)))
    wanted = {k: v for k, v in recipe.columns(shape).items() if v is not None}
    return len(rows) and all((rows[name] == value).all() for name, value in wanted.items())


def test_the_stored_record_has_five_seeds_of_the_shipped_recipes():
    table = stored("record")
    for name, recipe in record.RECIPES.items():
        for each in (recipe, *record.rivals(recipe)):
            rows = table[(table.study == name) & (table.method == each.method)]
            seeds = rows.seed - record.FIRST_SEEDS[name]
            assert holds(rows, each) and [*seeds] == [*range(5 if each is recipe else 3)]
    assert all(claim.as_recorded for claim in record.claims(table))


@pytest.mark.parametrize(
    ("name", "starts"), [("mnist", mnist.STARTS), ("hidden", hidden.SHALLOW + hidden.DEEP)]
)
def test_stored_searches_start_as_shipped_and_their_winners_were_tested(name, starts):
    table = stored(name)
    entries = [rows for _, rows in table.groupby([*table.filter(["study", "method"])], sort=False)]
    searches = [rows for rows in entries if (rows.stage == "search").any()]
    for rows, (recipe, names) in zip(searches, starts, strict=True):
        tried, tested = rows[rows.stage == "search"], rows[rows.stage == "test"]
        assert holds(tried[:1], replace(recipe, epochs=int(tried.epochs.iloc[0])))
        best = tried.loc[tried.accuracy.idxmax(), list(names)]
        assert (tried[best.index].min() < best).all() and (best < tried[best.index].max()).all()
        assert (tested[best.index] == best).all(axis=None) and not {*tried.seed} & {*tested.seed}


def test_a_search_of_recipes_sets_the_rules_settings_and_the_initial_sd(folder):
    start = replace(SMALL, init_sd=0.3), ["hidden_rate", "init_sd"]
    table, (best,) = images.search([start], folder, 1, 0, tuning.doubling)
    assert table[["hidden_rate", "init_sd"]][:5].to_numpy().tolist() == [
        [0.1, 0.3], [0.05, 0.3], [0.2, 0.3], [0.1, 0.15], [0.1, 0.6]
    ]  # fmt: skip
    assert set(table.epochs) == {1} and best.epochs == SMALL.epochs
    assert images.validate([replace(best, epochs=1)], folder).accuracy[0] == table.accuracy.max()


def test_each_stored_tool_was_tested_with_its_searchs_winner():
    entries = stored("tools").groupby(["study", "method"], sort=False)
    assert [*entries.groups] == [(rule, step) for rule in tools.RULES for step in tools.STEPS]
    for _, rows in entries:
        tried, tested = rows[rows.stage == "search"], rows[rows.stage == "test"]
        assert set(tested.rule) == {tried.rule[tried.accuracy.idxmax()]}
        assert not set(tried.seed) & set(tested.seed)


def test_the_first_releases_tables_are_read_as_its_notebooks_read_them():
    """The rates are those that its notebooks 08 and 10 printed."""
    shallow, deep = (pd.read_csv(ROOT / f"tests/tables_0.1.0/{n}.csv") for n in ("mnist", "hidden"))
    assert images.chosen_rates(shallow).loc["BAL2"].tolist() == ["1e-06, 0.0001", "1e-06"]
    chosen = images.chosen_rates(deep[deep.study == "two hidden layers"])
    assert chosen.to_numpy().tolist() == [["0.05, 0.2", "0.2"]] * 3
    # It tried two values of each setting, so its winners lie at an edge.
    for claims in (mnist.claims(shallow), hidden.claims(deep)):
        assert [claim.holds for claim in claims] == [True, True, False]


@pytest.mark.parametrize("name", ["mnist", "hidden"])
def test_upgrading_a_table_recovers_its_rates(name):
    table, rates = stored(name), ["learning_rate", "hidden_rate", "decay"]
    pd.testing.assert_frame_equal(images.upgraded(table.drop(columns=rates))[rates], table[rates])
