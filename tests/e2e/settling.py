def settled_jobs(pool, batch):
    """The batch's first page of jobs, once none of its jobs is idle or running."""

    def is_settled():
        counts = pool.get(f"batches/{batch}/")
        return not counts["idle"] and not counts["running"]

    pool.wait_until(is_settled, f"the end of batch {batch}")
    return pool.get(f"batches/{batch}/jobs/")["results"]
