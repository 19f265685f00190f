import pytest

from autopilot.model.changes import Outcome, Status


@pytest.mark.parametrize(
    ("status", "is_over"), [(Status.WAITING, False), (Status.PATCHED, False), (Status.DONE, True)]
)
def test_the_sensor_waits_while_any_step_is_under_way(monkeypatch, tmp_path, status, is_over):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    pytest.importorskip("airflow.sdk")
    from autopilot.airflow.tasks.rollback import RollbackTasks

    tasks = RollbackTasks(None, open_warehouse=lambda _: None)
    monkeypatch.setattr(tasks, "_by_cluster", lambda *_: [Outcome(None, status)])
    assert tasks.finish([]) is is_over
