"""The `mngs` command. Only the module of the command that was asked for is imported."""

import argparse
import gc
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from mngs_app.output import say, silence
from mngs_core import __version__
from mngs_core.errors import MngsError, UsageError

# Each module has a function of the command's name, which adds its options and sets `run`.
COMMANDS = {
    "demo": ("demo", "index some sample photos through the Prefect flow, and search them"),
    "index": ("index", "create an index, or bring one up to date"),
    "fetch": ("fetch", "download and prepare the models ahead of time"),
    "search": ("search", "find the images most like an example"),
    "clusters": ("clusters", "list the collection's groups"),
    "audit": ("audit", "sum up faulty images, copies, wrong labels and outliers"),
    "duplicates": ("duplicates", "find copies of the same image, and which one to keep"),
    "clean": ("clean", "move redundant copies into a quarantine folder, or put them back"),
    "mark": ("marks", "record a decision about images: keep, drop, distinct, a label, a tag"),
    "marks": ("marks", "list, undo, export or import those decisions"),
    "outliers": ("outliers", "list the images that fit in least, and likely wrong labels"),
    "export": ("export", "write paths, clusters, metadata and vectors to a file"),
    "report": ("report", "write one self-contained HTML page about the collection"),
    "evaluate": ("evaluate", "measure search and clusters against labels"),
    "serve": ("serve", "serve the web page and the HTTP API"),
    "files": ("versions", "list the files that were skipped or failed, with the reasons"),
    "versions": ("versions", "list an index's versions"),
    "diff": ("versions", "show what changed between two versions"),
    "rollback": ("versions", "publish an older version again"),
    "prune": ("maintenance", "delete old versions, and what only they need"),
    "verify": ("maintenance", "check stored objects against their checksums"),
    "schedule": ("schedule", "keep the catalogue's indexes current, on their schedules"),
    "reproduce": ("reproduce", "repeat the experiments of both papers"),
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def main() -> NoReturn:
    # A terminated run cleans up as an interrupted one does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Loading libraries makes many objects and no garbage; collecting less saves a tenth of it.
    gc.set_threshold(200_000, 20, 20)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def run(words: Sequence[str]) -> int:
    """Run a command. The status is 0 if done, 1 if it could not be done, 2 for wrong usage."""
    status = 0
    try:
        arguments = _parser(words[0] if words else None).parse_args(words or ["--help"])
        status = arguments.run(arguments) or 0
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        silence(sys.stdout)
    except (MngsError, OSError, MemoryError) as error:
        say(f"mngs: {str(error) or 'out of memory'}")
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        say("mngs: interrupted")
        return 130
    return status


def _parser(asked: str | None) -> Parser:
    parser = Parser(
        prog="mngs",
        description="Index a collection of images, search it by example and see its groups.",
        epilog="`mngs COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"mngs {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (module, summary) in COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(
            name, help=summary, description=description, allow_abbrev=False
        )
        if name == asked:
            getattr(import_module(f"{__name__}.{module}"), name)(command)
    return parser
