import math

import pytest
import torch
from pytest import approx
from sklearn.metrics import log_loss

from cdtools.core import losses

P = [0.8, 0.4, 0.1, 0.3, 0.99]


def row(values):
    return torch.tensor(values)[None, None, None]


OUTPUTS = {"change": torch.logit(row(P))}
TARGETS = {"changed": row([1.0, 1, 0, 0, 0]), "known": row([1.0, 1, 1, 1, 0]), "kind": row([0, 1, -1, -1, -1])}
FOCAL = (
    -(
        0.25 * (0.2**2 * math.log(0.8) + 0.6**2 * math.log(0.4))
        + 0.75 * (0.1**2 * math.log(0.9) + 0.3**2 * math.log(0.7))
    )
    / 4
)
DICE, IOU = 1 - 2 * 1.2 / 3.6, 1 - 1.2 / 2.4


@pytest.mark.parametrize(
    ("term", "value"), [("bce", log_loss([1, 1, 0, 0], P[:4])), ("focal", FOCAL), ("dice", DICE), ("iou", IOU)]
)
def test_each_term_by_hand_over_the_known_cells(term, value):
    assert losses.TERMS[term](OUTPUTS, TARGETS).item() == approx(value, rel=1e-5)


def test_fdub_weighs_its_terms_as_the_paper_does():
    assert losses.total(losses.LOSSES["fdub"], OUTPUTS, TARGETS).item() == approx(0.5 * FOCAL + DICE + IOU, rel=1e-5)


def test_dpg_cds_four_terms_by_hand():
    first = [0.9, 0.3, 0.5, 0.5, 0.5]
    outputs = OUTPUTS | {
        "kinds": torch.cat([row(first), 1 - row(first)], 1).log(),
        "height_change": row([10.0, 0, 0, 5, 70]),
        "after_height": row([10.0, 10, 10, 10, 10]),
    }
    targets = TARGETS | {
        "height_change": row([20.0, -10, 0, 0, math.nan]),
        "after_height": row([20.0, 0, 10, math.nan, math.nan]),
    }
    classes = [[1 - p, p * k, p * (1 - k)] for p, k in zip(P[:4], first, strict=False)]
    entropy = log_loss([1, 2, 0, 0], classes, sample_weight=[0.95, 0.95, 0.05, 0.05])
    # In units of 10 m the errors are -1, 1, 0 and 0.5; from the two changed cells they step by 2 and 1.
    wanted = {"cross-entropy": entropy, "height-mse": 2.25 / 4, "gradient": 3 / 2, "dsm-mse": 2 / 3}
    assert {term: losses.TERMS[term](outputs, targets).item() for term in wanted} == approx(wanted, rel=1e-5)
    assert losses.total(losses.LOSSES["dpg"], outputs, targets).item() == approx(
        sum(wanted.values()) - 0.8 * 1.5, rel=1e-5
    )


def test_a_cell_of_weight_two_counts_as_two_cells():
    twice = [0, 0, 1, 2, 3]
    repeated = [{name: values[..., twice] for name, values in side.items()} for side in (OUTPUTS, TARGETS)]
    weighted = TARGETS | {"known": row([2.0, 1, 1, 1, 0])}
    for term in ("bce", "focal", "dice", "iou"):
        assert losses.TERMS[term](OUTPUTS, weighted).item() == approx(losses.TERMS[term](*repeated).item())
