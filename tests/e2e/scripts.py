"""Shell scripts as jobs, which talk to the test through a shared folder."""


class Script:
    """In the script, $BOX is that folder, $1 is the proc, and `await NAME` waits for a file."""

    def __init__(self, pool, body, lines="queue", token=None):
        self.pool, self.box, self.token = pool, pool.mailbox(), token
        waiter = 'await() { while [ ! -e "$BOX/$1" ]; do sleep 0.05; done; }'
        self.folder = pool.folder(
            {
                "run.sh": f"#!/bin/sh\nBOX={self.box}\numask 0\n{waiter}\n{body}\n",
                "job.sub": f"executable = run.sh\narguments = $(Process)\n{lines}\n",
            }
        )
        self.batch = pool.json("submit", "job.sub", cwd=self.folder, token=token)["batch"]

    def say(self, name):
        (self.box / name).touch()

    def hear(self, pattern, count=1):
        """Waits until that many files match."""
        self.pool.wait_until(lambda: len(list(self.box.glob(pattern))) >= count, pattern)

    def jobs(self):
        return self.pool.get(f"batches/{self.batch}/jobs/?limit=1000", token=self.token)["results"]

    def job(self, proc=0):
        return self.pool.get(f"jobs/{self.batch}.{proc}/", token=self.token)

    def reach(self, state, proc=0):
        self.pool.wait_until(lambda: self.job(proc)["state"] == state, f"a {state} job")
        return self.job(proc)

    def finish(self, status=0):
        """Waits for the batch, and returns its folder with the results in it."""
        self.pool.roost("wait", self.batch, "--timeout", 120, status=status, token=self.token)
        self.pool.roost("fetch", self.batch, cwd=self.folder, token=self.token)
        return self.folder
