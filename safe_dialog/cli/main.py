"""Parse the command line, run a subcommand, and turn a user's mistake into one line."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from typing import NoReturn

from safe_dialog.errors import InputError, SafeDialogError, how_to_install
from safe_dialog.terminal import report, showing_logs

COMMANDS = "chat score reply rewrite audit evaluate corpus train redteam serve review tune zoo"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`.")


def build_parser() -> Parser:
    parser = Parser(prog="safe-dialog", description="Stop chatbots from going along with abuse.")
    parser.add_argument("--version", action="version", version=version("safe-dialog"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in COMMANDS.split():
        import_module(f"safe_dialog.cli.{command}").register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = 0
    try:
        argv = list(sys.argv[1:] if argv is None else argv)
        args = build_parser().parse_args(argv, argparse.Namespace(argv=argv))
        with showing_logs():
            status = args.run(args) or 0
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants. Keep Python from flushing again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except SafeDialogError as error:
        return report(error)
    except ModuleNotFoundError as error:
        if not (advice := how_to_install(error)):
            raise
        return report(advice)
    except OSError as error:
        return report(f"{error}; check the path, its permissions and the free space.")
    except KeyboardInterrupt:
        return 130
    return status
