"""The entry point: picks the subcommand, and turns a user's mistake into a short message."""

import logging
import os
import sys
import threading
from collections.abc import Callable
from importlib.metadata import version
from typing import NoReturn

import tyro

from yolo_jax.cli.demo import demo
from yolo_jax.cli.detect import detect
from yolo_jax.cli.evaluate import evaluate
from yolo_jax.cli.export import export
from yolo_jax.cli.inspect import inspect
from yolo_jax.cli.prepare import prepare
from yolo_jax.cli.presets import presets
from yolo_jax.cli.pretrain import pretrain
from yolo_jax.cli.sweep import sweep
from yolo_jax.cli.train import train
from yolo_jax.errors import UserError
from yolo_jax.process import keep_compiled_code, keep_freed_memory
from yolo_jax.stopping import RUN_AGAIN, Stopped, interrupt_on_signals

_EXIT_SECONDS = 5
_EXAMPLES = """
examples:
  yolo-jax detect voc2007 photo.jpg --out found
  yolo-jax prepare my-images --out data
  yolo-jax train --finetune voc2007 --data data --workdir runs/mine
  yolo-jax export runs/mine --format onnx --out mine.onnx"""

COMMANDS: dict[str, Callable[..., None]] = {
    command.__name__: command
    for command in (
        demo,
        prepare,
        inspect,
        presets,
        pretrain,
        train,
        sweep,
        evaluate,
        detect,
        export,
    )
}


class _Console(logging.Handler):
    """Prints above the progress bar, if there is one."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(record.getMessage())
        sys.stdout.flush()


def main() -> None:
    start(lambda: dispatch(*sys.argv[1:]))


def start(program: Callable[[], object]) -> NoReturn:
    """Runs a command or an experiment script as the whole process. Call it before importing JAX."""
    keep_freed_memory()
    keep_compiled_code()
    os.environ.setdefault("EPATH_USE_TF", "false")  # gs:// goes through gcsfs, not TensorFlow
    interrupt_on_signals()
    status = 1
    try:
        status = run(program)
    finally:
        if status:  # on its way out, JAX waits minutes for hosts that may be waiting for this one
            timer = threading.Timer(_EXIT_SECONDS, os._exit, [status])
            timer.daemon = True
            timer.start()
    sys.exit(status)


def run(program: Callable[[], object]) -> int:
    """Runs it with the log on the console, and returns its exit status."""
    logger = logging.getLogger("yolo_jax")
    logger.handlers, logger.propagate = [_Console()], False
    logger.setLevel(logging.INFO)
    try:
        program()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        return 141
    except (UserError, OSError) as error:
        print(f"yolo-jax: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt, Stopped:
        print("yolo-jax: interrupted; run the same command again to go on", file=sys.stderr)
        return RUN_AGAIN
    return 0


def dispatch(name: str = "--help", *arguments: str) -> None:
    if name in ("-h", "--help"):
        print("usage: yolo-jax COMMAND [--help]\n       yolo-jax --version\n\nYOLOv1 in JAX.\n")
        for command_name, command in COMMANDS.items():
            print(f"  {command_name:<10}{str(command.__doc__).splitlines()[0]}")
        print(_EXAMPLES)
    elif name == "--version":
        print("yolo-jax", version("yolo_jax"))
    elif name in ("inspect", "presets", "pretrain", "train", "sweep"):  # a preset decides the flags
        COMMANDS[name](*arguments)
    elif name in COMMANDS:
        tyro.cli(COMMANDS[name], args=arguments, prog=f"yolo-jax {name}")
    else:
        raise UserError(f"no command {name!r}; choose from {', '.join(COMMANDS)}")
