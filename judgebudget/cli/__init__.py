"""The command line. Nothing heavy is imported until a command runs."""

import gc
import io
import os
import shlex
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from judgebudget.cli.arguments import parser
from judgebudget.cli.messages import say
from judgebudget.errors import JudgeBudgetError, JudgeBudgetWarning


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if arguments is None:
        arguments = sys.argv[1:]
    options = parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports make many objects and no garbage, and looking for it would take a sixth of their time.
    if options.module not in sys.modules:
        gc.disable()
        import_module(options.module)
        gc.freeze()
        gc.enable()
    command = getattr(sys.modules[options.module], options.command)
    with warnings.catch_warnings():
        warnings.simplefilter("default", JudgeBudgetWarning)
        warnings.showwarning = lambda message, *_, **__: say("warning", message)
        try:
            return command(options) or 0
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        except (JudgeBudgetError, OSError, MemoryError, UnicodeError) as error:
            say("error", str(error) or "out of memory")
            if getattr(error, "flags", None):
                say("try", shlex.join(["judgebudget", *arguments, *vars(error)["flags"]]))
            return 1
        except KeyboardInterrupt:
            say("stopped", "interrupted")
            return 130
