"""Each child delivers. To deliver from `reach worker` instead, leave this file out."""


def post_worker_init(worker):
    from app import reach

    reach.worker.start().unwrap()
