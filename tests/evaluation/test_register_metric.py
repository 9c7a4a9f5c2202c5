from functools import partial

import numpy as np
import pytest

from relae_jax import InputError, register_metric
from relae_jax.evaluation.baselines import score_baseline
from relae_jax.evaluation.scoring import score_stack
from relae_jax.host.functions import definition_hash
from relae_jax.metrics import METRICS


def test_a_metric_gets_the_scaled_held_out_rows(linear_stack, digits_fold):
    seen, stack, rows = [], linear_stack(2), digits_fold.held_out
    register_metric("spy", lambda *arguments: seen.append(arguments) or len(seen))
    assert score_stack(stack, digits_fold, "spy", ["held_out"])["spy"].tolist() == [1, 2]
    x, code, x_hat, y = seen[1]
    np.testing.assert_array_equal(x, rows.features())
    np.testing.assert_allclose(code, stack.encode(x)[1], atol=1e-5)
    np.testing.assert_allclose(x_hat, code @ stack.axes[1].T, atol=1e-5)
    np.testing.assert_array_equal(y, rows.y)


def ignores(x, code, x_hat, y):
    del y
    return code.std()


@pytest.mark.parametrize(
    ("function", "uses_labels"),
    [
        (lambda x, code, x_hat, y: code.std(), False),
        (ignores, False),
        (lambda x, code, x_hat, y: code[y == 0].std(), True),
        (lambda x, code, x_hat, y: max((y == c).mean() for c in range(3)), True),
        (lambda x, code, x_hat, y: len(locals()), True),
        (lambda *arguments: 0, True),
        (partial(ignores), True),
    ],
)
def test_a_metric_uses_labels_unless_it_cannot_read_them(function, uses_labels):
    register_metric("mine", function)
    assert METRICS["mine"].uses_labels == uses_labels


def test_what_a_metric_lacks(linear_stack, digits_fold, fold_of, digits):
    register_metric("blind", lambda x, code, x_hat, y: y is None, uses_labels=False)
    register_metric("classes", lambda x, code, x_hat, y: len(set(y)))
    register_metric("peak", lambda x, code, x_hat, y: x_hat.max())
    names = "blind", "classes", "peak"
    assert score_baseline("raw", digits_fold, 8, names).items() >= {"blind": 1, "classes": 10}.items()
    assert "peak" not in score_baseline("raw", digits_fold, 8, names)
    assert np.isnan(score_stack(linear_stack(1), fold_of(digits[0]), "classes")["classes"]).all()


def test_a_metrics_mistakes_are_not_hidden(linear_stack, digits_fold):
    register_metric("many", lambda x, code, x_hat, y: code.std(axis=0))
    with pytest.raises(InputError, match=r"many must return one number, not the shape \(8,\)"):
        score_stack(linear_stack(1), digits_fold, "many")
    register_metric("broken", lambda x, code, x_hat, y: y.nothing)
    with pytest.raises(AttributeError):
        score_stack(linear_stack(1), digits_fold, "broken")


@pytest.mark.parametrize(
    "name", ["mse", "all", "val_x", "alpha", "status", "method", "mse_sd", "auc_score", "=x"]
)
def test_names_that_clash_are_refused(name):
    with pytest.raises(InputError, match="name"):
        register_metric(name, ignores)


def test_a_definition_changes_with_its_helpers_and_not_with_its_comments():
    def hashed(source):
        exec(source, names := {})
        return definition_hash(names["metric"])

    source = "K = 2\ndef helper(x): return x * K\ndef metric(x): return helper(x)"
    assert hashed(source) == hashed(f"# note\n{source}  # more")
    assert len({hashed(text) for text in (source, source.replace("2", "3"), source.replace("*", "+"))}) == 3
