"""A run folder that holds only a result."""

from openclaw_skill.rollouts import RunStore


def finished_run(out, skills, verdict="improved"):
    with RunStore(out, write=True) as store:
        store.begin_job(f"job {len(store.jobs())}", "optimize" if verdict else "search", {})
        result = {"skills": [store.add_skill(skill) for skill in skills]}
        store.finish_job(result | ({"verdict": verdict} if verdict else {}))
    return out
