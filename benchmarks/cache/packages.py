"""Takes snapshots of functions from real packages. Each is copied, so that it counts as the user's code."""

import importlib
import importlib.util
import json
import pkgutil
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from types import FunctionType

import isomorph as iso

SAMPLE = 100
# The rules were tuned on others: click, jinja2, lark, packaging, pygments, PyYAML, requests, rich, tomlkit,
# toolz and tqdm.
PACKAGES = ("boltons", "docutils", "markdown", "pycparser", "sqlparse")


def functions_of(package: str) -> list[FunctionType]:
    """Its functions and methods, in a fixed order."""
    modules = [importlib.import_module(package)]
    for info in pkgutil.walk_packages(modules[0].__path__, f"{package}.", onerror=lambda _: None):
        if not re.search(r"\.(__main__|tests?|conftest)\b", info.name):
            with suppress(Exception):  # It needs another platform, or an optional package.
                modules.append(importlib.import_module(info.name))
    found = {}
    for module in modules:
        for value in list(vars(module).values()):
            for each in vars(value).values() if isinstance(value, type) else [value]:
                if type(each) is FunctionType and each.__code__.co_filename == module.__file__:
                    found[module.__name__, each.__qualname__] = each
    return [found[name] for name in sorted(found)]


def sample(package: str) -> dict[str, object]:
    functions = functions_of(package)
    reasons, times = Counter(), []
    for function in random.Random(0).sample(functions, min(SAMPLE, len(functions))):
        start = time.process_time()
        try:
            iso.fingerprint(iso.Code(function))
        except iso.StructureError as error:
            reason, chain, *_ = str(error).splitlines()
            assert function.__code__.co_qualname in chain
            reasons[re.split("[:,]", reason)[1].strip()] += 1
        else:
            times.append(time.process_time() - start)
    return {"taken": len(times), "refused": dict(reasons.most_common()), "slowest": max(times, default=0)}


def survey(package: str) -> dict[str, object]:
    """`sample`, in a process that finds a copy of the package first."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(
            importlib.util.find_spec(package).submodule_search_locations[0], f"{folder}/{package}"
        )
        script = f"import sys; sys.path.insert(0, {folder!r}); import json, {__name__} as p; "
        script += f"print(json.dumps(p.sample({package!r})))"
        output = subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.PIPE).stdout
    return json.loads(output.splitlines()[-1])
