import argparse

import pytest

from safe_dialog.cli.main import build_parser


def options(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from options(command)
        elif action.option_strings:
            yield f"{parser.prog} {action.option_strings[0]}", action


OPTIONS = dict(options(build_parser()))


def test_every_option_has_help():
    assert [name for name, action in OPTIONS.items() if not action.help] == []


def test_a_list_that_is_given_twice_keeps_both():
    lists = {name: action for name, action in OPTIONS.items() if action.nargs == "+"}
    assert {type(action) for action in lists.values()} == {argparse._ExtendAction}


@pytest.mark.parametrize(
    "kind", ["classifier", "dapt", "atcon", "baked-in", "rewriter", "adversary"]
)
def test_the_trainers_share_their_main_options(kind):
    shared = ("out", "work", "base", "epochs", "learning-rate", "seed")
    assert {f"safe-dialog train {kind} --{name}" for name in shared} <= OPTIONS.keys()
