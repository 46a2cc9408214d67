"""What no file tells for sure: who wrote it, how a notebook was run, and whether an architecture is its own.

Each possibility is searched. Where those that fit differ, the user must choose.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from kerasimport.binding.opening import OpenedModel
from kerasimport.errors import UsageError
from kerasimport.importer.bound import Bound, fingerprint
from kerasimport.interpreter.source.files import CodeFiles, Script
from kerasimport.scripts.architectures import architectures_for, best_of
from kerasimport.scripts.attempts import Task
from kerasimport.scripts.authors import likely_versions
from kerasimport.scripts.search import Search

# From a file, and the releases that may have written it, to its task.
Assign = Callable[[OpenedModel, Sequence[str]], Task]


def find_model(saved: OpenedModel, files: CodeFiles, build: str | None, assign: Assign) -> Bound:
    tasks = [assign(saved, versions) for versions in likely_versions(saved, files)]
    tasks = list({task.writer.release: task for task in tasks}.values())  # The user may have named one.
    task, found = _by_any_writer(tasks, files, build)
    if found.obstacle is None and build is None:
        found = _in_any_order(task, files, found)
    if saved.config is not None or build is not None:
        return found
    described = architectures_for(saved, files, task.choices)
    outcomes = {path: Search(assign(each, ()), files, None).run() for path, each in described.items()}
    fitting = [each for each in outcomes.values() if each.obstacle is None]
    if len(fitting) == 1 and not found.obstacle and fingerprint(found) != fingerprint(fitting[0]):
        found = _with_sizes_of(fitting[0], task, files) or found
    return best_of(task.label, found, outcomes)


def _by_any_writer(tasks: list[Task], files: CodeFiles, build: str | None) -> tuple[Task, Bound]:
    outcomes = [(task, Search(task, files, build).run()) for task in tasks]
    fitting = [(task, found) for task, found in outcomes if found.obstacle is None]
    if len(fitting) < 2 or len({fingerprint(found) for _, found in fitting}) == 1:
        return (fitting or outcomes)[0]
    names = " or ".join(task.writer.release.name for task, _ in fitting)
    error = UsageError(
        f"{tasks[0].label} does not say which Keras wrote it, and releases such as {names} compute "
        "this model differently. Name the one that did with --keras-version, or keras_version=."
    )
    return tasks[0], Bound(None, error)


def _in_any_order(task: Task, files: CodeFiles, found: Bound) -> Bound:
    scripts = _bearing_on(found, files)
    as_run = replace(files, scripts=tuple(script.as_run() for script in scripts))
    changed = [script.path.name for script in scripts if script not in as_run.scripts]
    if not changed or (other := Search(task, as_run, None).run()).obstacle:
        return found
    if fingerprint(other) == fingerprint(found):
        return found
    choice = f'--build "{found.recipe.choice}"' if found.recipe and found.recipe.choice else "--build"
    error = UsageError(
        f"The cells of {', '.join(changed)} were not run from top to bottom. In the order of their numbers "
        f"they make another model that fits {task.label}. Delete the cells that do not count, or --define "
        f"the value that held. {choice} takes them from top to bottom."
    )
    return Bound(None, error)


def _bearing_on(found: Bound, files: CodeFiles) -> Sequence[Script]:
    """Nothing imports a notebook, so where layers come from some, the others do not matter."""
    meanings = "\n".join(layer.meaning for layer in found.lowering.layers) if found.lowering else ""
    kept = [script for script in files.scripts if not script.counts or script.path.name in meanings]
    return kept if any(script.counts for script in kept) else files.scripts


def _with_sizes_of(described: Bound, task: Task, files: CodeFiles) -> Bound | None:
    """The source's model, where an architecture tells the sizes that it takes from data."""
    inputs = described.lowering.network.inputs.values() if described.lowering else ()
    shapes = [[size if isinstance(size, int) else None for size in x.shape] for x in inputs]
    sized = replace(task, inputs=replace(task.inputs, shapes=task.inputs.shapes or dict(enumerate(shapes))))
    found = Search(sized, files, None).run()
    return None if found.obstacle else found
