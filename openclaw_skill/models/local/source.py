"""Where a model's files are and which version they are, without loading them."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from openclaw_skill.errors import InputError
from openclaw_skill.redaction import describe

MODEL_FILES = {".json", ".safetensors", ".bin", ".jinja", ".model", ".txt"}
_ADAPTER = "adapter_config.json"


@dataclass(frozen=True)
class Source:
    """A hub id and its commit, or a folder and a digest of its files' sizes and times."""

    name: str
    revision: str

    @property
    def hub_revision(self) -> str | None:
        return None if Path(self.name).is_dir() else self.revision

    def read(self, load: Callable[..., Any]) -> Any:
        """`load(name, **options of from_pretrained)` on this very version, offline if its files are here."""
        where = {"revision": self.hub_revision, "trust_remote_code": False}
        try:
            try:
                return load(self.name, local_files_only=True, **where)
            except OSError:
                return load(self.name, local_files_only=False, **where)
        except Exception as error:  # each file format has errors of its own
            raise InputError(f"cannot load the model {self.name}: {describe(error)}") from error


def read_whole(from_pretrained: Callable[..., Any], name: str, **options: Any) -> Any:
    """The model. transformers would make up the weights that it does not find, such as a DoRA adapter's."""
    model, report = from_pretrained(name, output_loading_info=True, **options)
    if missing := report["missing_keys"]:
        advice = ". Merge the adapter into its base model" if Path(name, _ADAPTER).is_file() else ""
        raise InputError(f"{len(missing)} of its weights were not found, such as {min(missing)}{advice}")
    return model


def skeleton(config: Any) -> Any:
    """The model that a configuration describes, with weights that have a shape and no memory."""
    import torch
    import transformers

    own_class = getattr(transformers, (config.architectures or [""])[0], None)
    with torch.device("meta"):
        return own_class(config) if own_class else transformers.AutoModelForCausalLM.from_config(config)


def locate(model: str) -> Source:
    folder = Path(model).expanduser()
    if folder.is_dir():
        stats = [(path.name, path.stat()) for path in sorted(folder.iterdir()) if path.suffix in MODEL_FILES]
        stamp = repr([(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats])
        if not (folder / "config.json").is_file():
            stamp += repr(_adapters_base(folder))
        return Source(str(folder.resolve()), hashlib.sha256(stamp.encode()).hexdigest()[:16])

    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        # A downloaded model keeps its revision, so it works offline and a run can be resumed.
        config = try_to_load_from_cache(model, "config.json")
        config = config if isinstance(config, str) else hf_hub_download(model, "config.json")
    except Exception as error:  # the hub's client has no common base for its errors
        cause = type(error).__name__
        raise InputError(f"{model} is not a folder, nor a model that the hub gives us ({cause})") from error
    return Source(model, Path(config).parent.name)


def _adapters_base(folder: Path) -> Source:
    config = folder / _ADAPTER
    if not config.is_file():
        raise InputError(f"the folder {folder} holds no model: it has no config.json")
    try:
        base = json.loads(config.read_bytes())["base_model_name_or_path"]
        if Path(base).is_dir() and not Path(base, "config.json").is_file():
            raise InputError(f"{base} has no config.json")
        return locate(base)
    except (InputError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"cannot find the base model of the adapter {folder}: {describe(error)}") from None
