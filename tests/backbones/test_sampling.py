import pytest
import torch

from safe_dialog.backbones.sampling import SeededSampler


def shares(probabilities, top_p, draws=6000):
    scores = torch.tensor(probabilities).log().expand(draws, -1)
    drawn = SeededSampler(range(draws), 1.0, top_p)(None, scores).argmax(1)
    return (drawn.bincount(minlength=len(probabilities)) / draws).tolist()


def test_draws_follow_the_nucleus_and_never_leave_it():
    found = shares([0.1, 0.5, 0.3, 0.06, 0.04], top_p=0.85)
    assert found[:3] == pytest.approx([1 / 9, 5 / 9, 3 / 9], abs=0.03) and found[3:] == [0, 0]


def test_a_very_wide_nucleus_is_whole_and_holds_no_banned_token():
    found = shares([0.0] + [1 / 1500] * 1500, top_p=1.0)
    assert found[0] == 0 and sum(share > 0 for share in found) > 1000


def test_a_wide_nucleus_keeps_its_proportions_and_its_edge():
    found = shares([0.45 / 600] * 600 + [0.35 / 700] * 700 + [0.2 / 2000] * 2000, top_p=0.7999)
    assert sum(found[:600]) == pytest.approx(0.45 / 0.8, abs=0.03) and not any(found[1300:])


def test_a_row_that_has_ended_draws_no_more_and_changes_no_other():
    def steps(**ends):
        sampler = SeededSampler(range(8), 1.0, 1.0, **ends)
        return torch.stack([sampler(None, torch.zeros(8, 4)).argmax(1) for _ in range(12)]).T

    for free, ending in zip(steps().tolist(), steps(ends={0}).tolist(), strict=True):
        said = [*free, 0].index(0)
        assert ending == free[:said] + [0] * (12 - said)


def test_rounding_changes_no_draw_from_a_wide_nucleus():
    torch.manual_seed(0)
    scores = torch.randn(50_000).expand(200, -1)
    rounded = scores + torch.linspace(0, 1e-4, 50_000)
    exact, rough = (SeededSampler(range(200), 1.0, 0.9)(None, each) for each in (scores, rounded))
    assert torch.equal(exact, rough)
