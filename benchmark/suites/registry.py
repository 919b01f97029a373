"""Find the suite that a run names, and open its plan."""

from typing import TYPE_CHECKING, Any

from benchmark.core import plugins
from benchmark.core.errors import UsageError, require_known
from benchmark.core.options import Options
from benchmark.core.suite import Suite
from benchmark.suites import SUITES

if TYPE_CHECKING:
    from benchmark.engine.launch import Topology
    from benchmark.engine.plan import Plan

_SUITE = plugins.PluginKind("suite", "suites", lambda value: isinstance(value, Suite), "come from benchmark.make_suite")


def suite_names() -> list[str]:
    """Return the names of the built-in and the installed suites."""
    return list(dict.fromkeys([*SUITES, *plugins.installed(_SUITE.group)]))


def find_suite(source: Any) -> Suite:
    """Return the suite that a name, `file.py:NAME` or an object stands for."""
    if (
        isinstance(source, str)
        and not plugins.is_file(source)
        and require_known("suite", source, suite_names()) in SUITES
    ):
        return SUITES[source]
    suite = source if isinstance(source, Suite) else plugins.load_plugin(_SUITE, source).value
    if SUITES.get(suite.name, suite) is not suite:
        raise UsageError(f"Your suite is called {suite.name!r}, as a built-in one is. Give it another name.")
    return suite


def open_plan(
    options: Options,
    topology: "Topology | None" = None,
    development: bool = False,
    will_run: bool = False,
    only_data: bool = False,
) -> "Plan":
    """Check a run's options and read its data. With `development`, the request is one that no board uses.

    With `only_data`, the methods are loaded only if a setting names one of them.
    """
    suite = find_suite(options.suite)
    from benchmark.engine.plan import Plan

    return Plan(suite, options, development, topology, will_run, only_data)
