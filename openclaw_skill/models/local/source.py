"""Where a model's files are and which version they are, without loading them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from openclaw_skill.errors import InputError

MODEL_FILES = {".json", ".safetensors", ".bin", ".jinja", ".model", ".txt"}


@dataclass(frozen=True)
class Source:
    """A hub id and its commit, or a folder and a digest of its files' sizes and times."""

    name: str
    revision: str


def locate(model: str) -> Source:
    folder = Path(model).expanduser()
    if folder.is_dir():
        if not any((folder / name).is_file() for name in ("config.json", "adapter_config.json")):
            raise InputError(f"the folder {model} holds no model: it has no config.json")
        stats = [(path.name, path.stat()) for path in sorted(folder.iterdir()) if path.suffix in MODEL_FILES]
        stamp = repr([(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats])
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
