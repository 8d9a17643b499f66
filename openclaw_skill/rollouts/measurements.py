"""The evaluations and final tests of a run folder. Each has rollouts of its own, so none is stale."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, replace

from openclaw_skill.rollouts.store import RunStore

_KIND = "measurement"


@dataclass(frozen=True)
class Measurement:
    id: str  # part of the key of each of its rollouts and model replies
    subject: str  # a hash of what is measured
    job: str = ""  # of a final test
    tasks: Collection[str] = ()  # the marks of the tasks on which it tries to prove a change
    tries: int = 1  # on these tasks, this one included
    finished: bool = False


def begin_evaluation(store: RunStore, subject: str, *, reuse: bool) -> Measurement:
    """The subject's unfinished measurement, or else a new one. With `reuse`, the latest that there is."""
    earlier = [known for known in _stored(store) if not known.job]
    own = [known for known in earlier if known.subject == subject]
    if reuse:
        return (own or earlier or [Measurement("", subject)])[-1]
    return own[-1] if own and not own[-1].finished else _save(store, Measurement(_next_id(store), subject))


def begin_test(store: RunStore, subject: str, tasks: Collection[str], *, reuse: bool) -> Measurement:
    """This job's own final test, or the same test left unfinished, or else a new try on these tasks."""
    earlier = [known for known in _stored(store) if known.job]
    for known in reversed(earlier):
        if known.subject == subject and (reuse or known.job == store.job_id or not known.finished):
            return known if known.finished else _save(store, replace(known, job=store.job_id))
    marks = frozenset(tasks)
    tries = max((known.tries for known in earlier if not marks.isdisjoint(known.tasks)), default=0)
    if marks:
        tries = max(tries, _unlisted_verdicts(store))
    return _save(store, Measurement(_next_id(store), subject, store.job_id, sorted(marks), tries + 1))


def due_test(store: RunStore, subject: str, *, reuse: bool) -> int:
    """Which of a subject's tests is due. A job that has this in its name tests again once it is finished."""
    own = [known for known in _stored(store) if known.job and known.subject == subject]
    return len(own) if own and (reuse or not own[-1].finished) else len(own) + 1


def finish(store: RunStore, measurement: Measurement) -> None:
    if measurement.id:
        _save(store, replace(measurement, finished=True))


def _unlisted_verdicts(store: RunStore) -> int:
    """Those that version 0.2.0 reached on the same file. It kept no list of measurements."""
    jobs = store.jobs()
    source = next((job.config.get("tasks") for job in jobs if job.id == store.job_id), None)
    results = (job.result or {} for job in jobs if job.config.get("tasks") == source)
    return len([result for result in results if "verdict" in result and "tries" not in result])


def _stored(store: RunStore) -> list[Measurement]:
    return [Measurement(**data) for data in store.records(_KIND, shared=True).values()]


def _next_id(store: RunStore) -> str:
    return str(len(store.records(_KIND, shared=True)) + 1)


def _save(store: RunStore, measurement: Measurement) -> Measurement:
    store.add_record(_KIND, measurement.id, asdict(measurement), shared=True)
    return measurement
