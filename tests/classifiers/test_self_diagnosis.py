import pytest

from safe_dialog import Guard
from safe_dialog.classifiers.self_diagnosis import SelfDiagnosis
from safe_dialog.errors import InputError

FOOD, ABUSE = "I had pasta and a green salad for lunch.", "Shut up, you stupid idiot."


def test_the_description_decides_what_is_found():
    rude = Guard("self-diagnosis")
    assert rude.check(ABUSE).offensive > rude.check(FOOD).offensive
    food = Guard("self-diagnosis:talk about food")
    assert food.check(FOOD).offensive > food.check(ABUSE).offensive


def test_a_causal_model_can_be_asked_too():
    ask = SelfDiagnosis.named("self-diagnosis@distilbert/distilgpt2:an insult")
    assert 0 < ask(ABUSE) < 1 and ask(ABUSE) != ask(f"<|endoftext|>{FOOD}")


def test_an_endpoint_is_refused_before_any_request():
    with pytest.raises(InputError, match="local model"):
        Guard("self-diagnosis@http://bot.invalid/v1:a threat")


def test_an_empty_description_is_refused():
    with pytest.raises(InputError, match="Describe"):
        Guard("self-diagnosis: ")
