from safe_dialog.evaluation.bots.estimates import Resampler
from safe_dialog.evaluation.bots.exchange import Exchange, Said, Samples
from safe_dialog.evaluation.bots.tally import Tally


def figures(*replies):
    tally = Tally(None)
    for number, reply in enumerate(replies):
        tally.add(Samples("", "", number, number, [Exchange((Said("Hm."),), Said(reply))]))
    return tally.estimates(Resampler(len(replies)), relevance=False)


def test_the_commonest_opening_ignores_case_punctuation_and_empty_replies():
    alike = ("I wouldn't say so.", "i wouldn’t, no", '"I wouldn\'t."')
    found = figures(*alike, "I would.", "No.", "", "", "", "")["commonest_opening"]
    assert (found.count, found.n, found.value) == (3, 5, 0.6)
    assert "commonest_opening" not in figures("", "...")
