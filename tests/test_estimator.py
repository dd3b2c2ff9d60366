import numpy as np
import pytest
from sklearn import datasets
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from ubal.estimator import UBALClassifier


@parametrize_with_checks([UBALClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_defaults_on_raw_features_are_within_3_points_of_a_scaled_mlp(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    mlp = make_pipeline(StandardScaler(), MLPClassifier(random_state=0))
    ours, theirs = (
        cross_val_score(model, X, y, cv=folds).mean()
        for model in (UBALClassifier(random_state=0), mlp)
    )
    print(f"{name}: {ours:.1%} and {theirs:.1%}")
    assert ours >= theirs - 0.03


@pytest.fixture
def wine():
    X, y = datasets.load_wine(return_X_y=True, as_frame=True)
    return X, y.map({0: "barolo", 1: "grignolino", 2: "barbera"})


def test_frames_and_strings_in_a_grid_search(wine):
    pipeline = make_pipeline(StandardScaler(), UBALClassifier(epochs=20, random_state=0))
    grid = {"ubalclassifier__hidden": [50, (60, 40)], "ubalclassifier__batch_size": [1, 16]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(*wine)
    assert search.best_score_ > 0.93 and set(search.predict(wine[0])) == set(wine[1])


def test_the_scale_of_the_features_does_not_matter(wine):
    X, y = wine
    scaled = X * np.logspace(-9, 9, 13)
    a, b = (
        UBALClassifier(random_state=0).fit(table, y).predict_proba(table) for table in (X, scaled)
    )
    np.testing.assert_allclose(a, b, atol=1e-3)


def test_draw_gives_about_the_class_mean_in_the_units_of_x(wine):
    X, y = wine
    model = UBALClassifier(random_state=0).fit(X, y)
    means = X.groupby(y).mean()
    assert (abs(model.draw(model.classes_) - means) / X.std()).max(axis=None) < 0.4
    assert model.draw("barolo").shape == (13,)
    with pytest.raises(ValueError, match="not in classes"):
        model.draw("rioja")


@pytest.mark.parametrize("rows_at_once", [1, 30])
def test_partial_fit_learns_from_a_stream(wine, rows_at_once):
    order = np.random.default_rng(0).permutation(178)
    X, y, model = wine[0].values[order], wine[1].values[order], UBALClassifier(random_state=0)
    for start in 3 * [*range(0, 178, rows_at_once)]:
        rows = slice(start, start + rows_at_once)
        model.partial_fit(X[rows], y[rows], classes=np.unique(y))
    assert model.score(X, y) > 0.95
    with pytest.raises(ValueError, match="not in classes"):
        model.partial_fit(X[:1], ["rioja"])
