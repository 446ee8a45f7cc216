import procrastinate

from benchmarks.contenders.bare import PAYLOAD, poster


def _app(job):
    size = job.tuning["pool"]
    connector = procrastinate.PsycopgConnector(conninfo=job.database, min_size=size, max_size=size)
    return procrastinate.App(connector=connector)


async def fill(job):
    async with _app(job).open_async() as app:
        await app.schema_manager.apply_schema_async()
        jobs = [{"payload": PAYLOAD.decode()}] * job.count
        await app.configure_task("webhook").batch_defer_async(*jobs)


async def drain(job):
    async with _app(job).open_async() as app, poster(job) as post:

        @app.task(name="webhook")
        async def deliver(payload):
            await post(payload.encode())

        with job.timed():
            await app.run_worker_async(
                wait=False, concurrency=job.tuning["concurrency"], listen_notify=False
            )
