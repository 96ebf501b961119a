import numpy as np
import pandas as pd
import pytest
from made_up_structures import structure_over

from torchtam import metrics

RNG = np.random.default_rng(0)
DAG = np.triu(RNG.random((8, 8)) < 0.4, 1).astype(int)


@pytest.mark.parametrize("names", [list("abcdefgh"), list(range(8))])
def test_labelled_frames_are_matched_by_name(names):
    frame = pd.DataFrame(DAG, names, names)
    rows, columns = (RNG.permutation(names).tolist() for _ in range(2))
    edges = [(names[a], names[b]) for a, b in np.argwhere(DAG)]
    arranged = frame.loc[columns, columns], frame.loc[rows, columns], frame.loc[rows]
    for other in (frame, edges, structure_over(rows, edges)):
        assert all(metrics.shd(one, other) == metrics.cpdag_shd(other, one) == 0 for one in arranged)
    assert metrics.shd(frame.T.loc[rows, columns], frame) == DAG.sum()
    marks = 2 * frame + 3 * frame.T
    assert metrics.pag_shd(marks.loc[rows, columns], marks) == 0


def test_a_matrix_without_names_is_matched_by_position():
    named = pd.DataFrame(DAG, columns=list("hgfedcba"))
    assert metrics.shd(named, DAG) == metrics.shd(named, pd.DataFrame(DAG)) == 0


def test_names_that_differ_are_refused():
    frame = pd.DataFrame(DAG, list("abcdefgh"), list("abcdefgh"))
    with pytest.raises(ValueError, match="two axes, such as 'a'"):
        metrics.shd(frame.rename(index={"a": "z"}), frame)
    with pytest.raises(ValueError, match="different node names, such as 'a'"):
        metrics.shd(frame.rename(index={"a": "z"}, columns={"a": "z"}), frame)
