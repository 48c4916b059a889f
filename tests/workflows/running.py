"""Workflows on the real dispatcher, with one scripted machine."""

from portal.jobs import results, submission
from portal.storage import blobs
from portal.workflows import invariants, queries
from roost.protocol import Outcome
from roost.submit.source import Answers, Source, WorkflowOptions
from tests.dispatch.simulation import Simulation, upload

PLAIN = "executable = run.sh\nqueue\n"


def name_of(claim):
    script = claim.job_ad.get("DAGNodeScript", "").strip('"')
    return claim.job_ad["DAGNodeName"].strip('"') + (f":{script}" if script else "")


class Workflows(Simulation):
    def __init__(self, user):
        super().__init__(user)
        self.agent = self.machine(cpus=8)

    def prepared(self, text, files=None, directory="", **options):
        contents = {"a.sub": PLAIN, "w.dag": text, **(files or {})}
        folder = upload(self.user, {name: text.encode() for name, text in contents.items()})
        answers = Answers(directory=directory, file_system_domain=directory and "site")
        return folder, Source(text, "w.dag", workflow=WorkflowOptions(**options), answers=answers)

    def start(self, text, files=None, **options):
        self.batch = self.do(submission.submit, self.user, *self.prepared(text, files, **options))
        return self.batch

    def act(self, action, *arguments, **options):
        """Whatever the machine is told to stop, it stops."""
        self.batch.refresh_from_db()
        done = self.do(action, self.user, self.batch, *arguments, **options)
        self.obey()
        return done

    def obey(self):
        for claim in [each for each in self.agent.claims if each.attempt in self.agent.stopped]:
            self.agent.end(claim, outcome=Outcome.STOPPED)
        self.batch.refresh_from_db(fields=["finished"])
        assert list(invariants.check(self.batch)) == []

    @property
    def running(self):
        return sorted(map(name_of, self.agent.claims))

    def claim(self, name):
        return next(claim for claim in self.agent.claims if name_of(claim) == name)

    def end(self, name, code=0, **files):
        written = {path.replace("__", "/"): text.encode() for path, text in files.items()}
        self.agent.end(self.claim(name), exit_code=code, files=written)
        self.obey()

    def run_out(self):
        """Lets every job succeed. Returns their names, in order."""
        order = []
        while self.running:
            order.append(self.running[0])
            self.end(order[-1])
        return order

    def inputs(self, name):
        found = self.claim(name).inputs
        return {each.path: blobs.read(each.sha256).decode() for each in found}

    @property
    def nodes(self):
        return {row.name: row.state for row in queries.node_rows(self.batch, None, 10_000)[0]}

    @property
    def detail(self):
        self.batch.refresh_from_db()
        return queries.detail(self.batch)

    @property
    def folder(self):
        self.batch.refresh_from_db()
        return sorted(
            (each.destination, blobs.read(each.sha256).decode())
            for each in results.laid_out(self.batch)
        )
