"""Notes the errors of a Python handler in a file that backstop-wrap reads.

It never stands between the runtime and the handler. It only watches two functions that run after a failure,
so a healthy call runs none of this, and no traceback has a frame of it. It must load on Python 3.8.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Importing typing would slow a cold start.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

FOLDER = os.path.dirname(__file__)

# Read now, since a handler may empty the temporary folder, but compiled only after a failure.
with open(os.path.join(FOLDER, "backstop_describe.py"), "rb") as source:
    DESCRIBE_SOURCE = source.read()
describer: dict[str, Any] = {"__name__": "backstop_describe"}


def install() -> None:
    # This process may be a later wrapper, which must pass the hook on to the runtime.
    if sys.argv[0] == os.path.join(os.environ.get("LAMBDA_RUNTIME_DIR", "/var/runtime"), "bootstrap.py"):
        restore_environment()
    ImportWatcher(
        {"awslambdaric.bootstrap": watch_runtime, "aws_lambda_powertools.utilities.batch.base": watch_powertools}
    ).start()


def restore_environment() -> None:
    """Keeps the hook from child processes. Lambda also leaves layers off the path if it finds PYTHONPATH set."""
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if entries == [FOLDER]:
        del os.environ["PYTHONPATH"]
    elif FOLDER in entries:
        os.environ["PYTHONPATH"] = os.pathsep.join(entry for entry in entries if entry != FOLDER)


def note(function: str, *arguments: Any) -> None:
    """Adds the line that a function of backstop_describe makes of the arguments."""
    try:
        if function not in describer:
            exec(DESCRIBE_SOURCE, describer)
        line = describer[function](*arguments)
        os.makedirs(FOLDER, mode=0o700, exist_ok=True)
        with open(os.path.join(FOLDER, "notes"), "a", encoding="ascii") as notes:
            notes.write(line)
    except Exception:
        pass  # The runtime's own report stands.


def threw(error: BaseException | None) -> None:
    note("thrown_line", error)


def watch_runtime(bootstrap: Any) -> None:
    restore_environment()
    make_error = bootstrap.make_error

    def noting(*arguments: Any, **keywords: Any) -> Any:
        error = sys.exc_info()[1]
        # A FaultException is the client's own, and it names those better than their class does.
        if not isinstance(error, bootstrap.FaultException):
            threw(error)
        return make_error(*arguments, **keywords)

    bootstrap.make_error = noting


def watch_powertools(base: Any) -> None:
    failure_handler = base.BasePartialProcessor.failure_handler

    def noting(self: Any, record: Any, exception: Any) -> Any:
        note("record_line", record, exception)
        return failure_handler(self, record, exception)

    base.BasePartialProcessor.failure_handler = noting


class ImportWatcher:
    """Gives each of some modules to a function, once it has been imported."""

    def __init__(self, waiting: dict[str, Callable[[Any], None]]) -> None:
        self.waiting = waiting
        self.searching = False

    def start(self) -> None:
        sys.meta_path.insert(0, self)
        for name in self.waiting.keys() & sys.modules.keys():
            self.imported(sys.modules[name])

    def imported(self, module: Any) -> None:
        try:
            self.waiting.pop(module.__name__)(module)
        except (KeyError, AttributeError):
            pass  # It is another module of the same loader, or a version that we do not know.

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.waiting or self.searching:
            return None
        self.searching = True
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
            self.watch_loader(spec)
            return spec
        except AttributeError:
            return None  # Python searches again, without us.
        finally:
            self.searching = False

    def watch_loader(self, spec: Any) -> None:
        exec_module = spec.loader.exec_module

        def exec_and_tell(module: Any) -> None:
            exec_module(module)
            self.imported(module)

        spec.loader.exec_module = exec_and_tell
