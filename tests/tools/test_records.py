import json

from openclaw_skill.tools.records import CRON_FILE, MESSAGES_FILE

JOB = {"schedule": {"kind": "cron", "expr": "0 9 * * 1"}, "payload": {"kind": "systemEvent", "text": "café"}}


async def test_cron_jobs_are_recorded_in_the_workspace(agent, sandbox):
    assert await agent.use("cron", action="list") == '{"jobs": []}'
    assert (await sandbox.snapshot()).files() == {}
    await agent.use("cron", action="add", job=JOB)
    await agent.use("cron", action="remove", jobId="job-1")
    await agent.use("cron", action="add", job=JOB)
    await agent.use("cron", action="update", jobId="job-2", patch={"enabled": False})
    await agent.use("cron", action="run", jobId="job-2")
    await agent.use("cron", action="wake", text="now", mode="now")
    assert json.loads(await sandbox.read(CRON_FILE)) == {
        "version": 1,
        "added": 2,
        "jobs": [{**JOB, "id": "job-2", "enabled": False}],
        "runs": [{"jobId": "job-2", "status": "queued"}],
        "wakes": [{"text": "now", "mode": "now"}],
    }
    assert "no job" in await agent.refused("cron", action="get", jobId="job-1")
    assert "job.schedule must be" in await agent.refused(
        "cron", action="add", job={**JOB, "schedule": "daily"}
    )


async def test_a_tasks_own_jobs_file_keeps_what_it_held(agent, sandbox):
    await sandbox.write(
        CRON_FILE, json.dumps({"version": 1, "owner": "x", "jobs": [{"id": "job-1"}]}).encode()
    )
    await agent.use("cron", action="add", job=JOB)
    stored = json.loads(await sandbox.read(CRON_FILE))
    assert (stored["owner"], [job["id"] for job in stored["jobs"]]) == ("x", ["job-1", "job-2"])


async def test_messages_are_recorded_in_the_workspace(agent, sandbox):
    await agent.use("message", action="send", target="ana", message="draft", dryRun=True)
    await agent.use("message", action="send", channel="slack", target="ana", message="hi", threadId=7)
    assert json.loads(await sandbox.read(MESSAGES_FILE))["messages"] == [
        {
            "id": "message-1",
            "action": "send",
            "channel": "slack",
            "target": "ana",
            "message": "hi",
            "threadId": "7",
        }
    ]
    assert "needs targets" in await agent.refused("message", action="broadcast", message="hi")
    await sandbox.write(MESSAGES_FILE, b"{")
    assert "damaged" in await agent.refused("message", action="send", message="hi")
