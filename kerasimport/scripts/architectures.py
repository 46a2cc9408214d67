"""Architecture files among the code, as scripts write them with `to_json` and read them back."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kerasimport.binding.choices import Choices
from kerasimport.binding.opening import OpenedModel
from kerasimport.errors import BadFileError, UnsupportedError, UsageError
from kerasimport.formats.weights import LayerLists
from kerasimport.importer.bound import Bound, fingerprint
from kerasimport.interpreter.source.files import CodeFiles
from kerasimport.spec.bounds import check_config


def architectures_for(saved: OpenedModel, files: CodeFiles, choices: Choices) -> dict[Path, OpenedModel]:
    """The weights under each architecture that has the names of their layers."""
    found = {}
    for path in _naming(saved, files):
        with suppress(BadFileError, UnsupportedError):
            if (joined := saved.under(path, choices)).config is not None:
                check_config(joined.config, files.limits)
                found[path] = joined
    return found


def _naming(saved: OpenedModel, files: CodeFiles) -> Iterator[Path]:
    names = saved.weights.layers if isinstance(saved.weights, LayerLists) else {}
    words = ["class_name", *(name for name, tensors in names.items() if tensors)]
    for path in (path for path in files.data if path.suffix.lower() in (".json", ".yaml", ".yml")):
        with suppress(BadFileError):
            text = files.text(path) if path.stat().st_size <= files.limits.config_bytes else ""
            if all(word in text for word in words):
                yield path


def best_of(label: str, built: Bound, described: dict[Path, Bound]) -> Bound:
    """The source's model, or an architecture's. Where several fit, they must be the same model."""
    fitting = {path: each for path, each in described.items() if each.obstacle is None}
    alike = {path: each for path, each in fitting.items() if _stem(path) == _stem(Path(label))}
    distinct = {fingerprint(each): path for path, each in (alike or fitting).items()}
    if not distinct or (built.obstacle is None and fingerprint(built) in distinct):
        return built
    if len(distinct) == 1 and built.obstacle:
        return fitting[distinct.popitem()[1]]
    ways = [f"  {path} --weights {label}" for path in distinct.values()]
    ways += [f'  --build "{built.recipe.choice}"'] if built.recipe and not built.obstacle else []
    listed = "\n".join(ways)
    return Bound(
        None,
        UsageError(f"Several models fit {label}, and they may give different numbers. Choose one:\n{listed}"),
    )


def _stem(path: Path) -> str:
    return path.name.partition(".")[0].lower()
