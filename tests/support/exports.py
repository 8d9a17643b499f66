"""A run folder that holds only a result, and skill folders as people keep them."""

from openclaw_skill.rollouts import RunStore


def finished_run(out, skills, verdict="improved", before=()):
    with RunStore(out, write=True) as store:
        store.begin_job(f"job {len(store.jobs())}", "optimize" if verdict else "search", {})
        store.add_record("test", "test", {"pairs": [], "before": list(map(store.add_skill, before))})
        result = {"skills": [store.add_skill(skill) for skill in skills]}
        store.finish_job(result | ({"verdict": verdict} if verdict else {}))
    return out


def write_files(folder, files):
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder


def files_in(folder):
    """Each file's bytes and mode, but for our records."""
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != ".openclaw-skill.json")
    return {str(path.relative_to(folder)): (path.read_bytes(), path.stat().st_mode) for path in paths}
