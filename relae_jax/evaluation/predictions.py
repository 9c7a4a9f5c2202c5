"""Metrics that compare one run's predictions or codes with labels.

Classes are numbers from 0. A class that the probe never saw has a number past its last output.
"""

import numpy as np

from relae_jax.errors import InputError
from relae_jax.neighbours import nearest


def softmax(logits: np.ndarray) -> np.ndarray:
    """Probabilities in float64, where confident rows do not all round to 1 and tie."""
    exponentials = np.exp(logits - logits.max(axis=-1, keepdims=True), dtype=np.float64)
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def auc(labels: np.ndarray, logits: np.ndarray) -> float:
    """The mean one-against-the-rest area under the ROC curve, over the classes present; NaN for one class."""
    present, scores = np.unique(labels), softmax(logits).T
    if len(present) < 2:
        return np.nan
    return float(np.mean([_area(labels == c, scores[c]) if c < len(scores) else 0.5 for c in present]))


def _area(positive: np.ndarray, scores: np.ndarray) -> float:
    """The chance that a positive row outscores a negative one, with ties counting half.

    This is scikit-learn's `roc_auc_score`, which is too slow to call for each class of each run.
    """
    negatives, positives = np.sort(scores[~positive]), np.sort(scores[positive])
    beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return beaten.mean() / (2 * len(negatives))


def roc_curve(labels: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates: the mean of the classes' own curves, so that its area is `auc`.

    `labels` (n,) are positions in the columns of `probabilities` (n, classes), as `probe_scores` gives them.
    """
    present = np.unique(labels)
    if len(present) < 2 or not np.isfinite(probabilities).all():
        raise InputError("a ROC curve needs rows of at least two classes, and a run that did not diverge")
    curves = [_binary_curve(labels == c, probabilities[:, c]) for c in present]
    rates = np.unique(np.concatenate([false for false, _ in curves]))
    heights = np.zeros((len(rates), 2))  # just before and just after each rate, as curves rise in steps
    for false, true in curves:
        first, last = np.searchsorted(false, rates, "left"), np.searchsorted(false, rates, "right") - 1
        between = np.interp(rates, false, true)
        heights += np.where((first <= last)[:, None], true[np.stack([first, last], axis=1)], between[:, None])
    return np.repeat(rates, 2), heights.ravel() / len(curves)


def _binary_curve(positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shares of negative and of positive rows above and at each positive row's score."""
    negatives, positives = (np.sort(-scores[side]) for side in (~positive, positive))
    steps = np.unique(positives)  # between these the curve is level

    def shares(side: np.ndarray) -> np.ndarray:
        counts = np.stack([np.searchsorted(side, steps, edge) for edge in ("left", "right")], axis=1)
        return np.concatenate([[0], counts.ravel() / len(side), [1]])

    return shares(negatives), shares(positives)


def winners(votes: np.ndarray) -> np.ndarray:
    """(n,) the commonest class in each row of `votes` (n, voters). A tie goes to the first class."""
    votes = np.sort(votes, axis=1)
    support = (votes[:, :, None] == votes[:, None]).sum(axis=2)
    return votes[np.arange(len(votes)), support.argmax(axis=1)]


def knn_accuracy(
    train: np.ndarray, train_labels: np.ndarray, codes: np.ndarray, labels: np.ndarray, voters: int = 5
) -> float:
    """The accuracy of a vote among the nearest training codes."""
    return float(np.mean(winners(train_labels[nearest(codes, train, min(voters, len(train)))]) == labels))


def margin(train: np.ndarray, train_labels: np.ndarray, codes: np.ndarray, labels: np.ndarray) -> float:
    """The mean of (b − a) / max(a, b), from −1 to 1, over the rows whose class was seen in training.

    a is the distance to the training centre of the row's own class, and b that to the nearest other centre.
    """
    from scipy.spatial.distance import cdist

    classes = train_labels.max() + 1
    codes, labels = codes[labels < classes], labels[labels < classes]
    if classes < 2 or not len(labels):
        return np.nan
    centres = [train[train_labels == c].mean(axis=0, dtype=np.float64) for c in range(classes)]
    distances, own = cdist(codes, centres), labels[:, None] == np.arange(classes)
    a, b = distances[own], np.where(own, np.inf, distances).min(axis=1)
    return float(np.mean((b - a) / np.maximum(np.maximum(a, b), 1e-30)))
