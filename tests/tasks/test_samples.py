import pytest

from openclaw_skill import InputError, load_tasks, sample


def test_the_sample_loads_with_its_splits(tmp_path):
    tasks = load_tasks(sample(tmp_path / "new" / "tasks.csv"))
    assert [len(split) for split in (tasks.train, tasks.val, tasks.test)] == [36, 18, 36]


def test_it_replaces_nothing(tmp_path):
    path = sample(tmp_path / "tasks.csv")
    assert sample(path) == path
    path.write_text("mine")
    for wrong, cause in {path: "something else", path / "x.csv": "cannot write", tmp_path: "ends in"}.items():
        with pytest.raises(InputError, match=cause):
            sample(wrong)
    assert path.read_text() == "mine"
