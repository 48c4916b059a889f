"""One of everything that a route can name, full of secrets and of markup."""

import json

import msgspec
from django.contrib.auth.hashers import make_password
from django.test import Client

import roost
from portal.accounts import actions, invitations, resets
from portal.accounts.models import User
from portal.accounts.secrets import digest
from portal.failures import groups
from portal.installers.shelf import Installer, Shelf
from portal.jobs import submission
from portal.jobs.actions import remove
from portal.notices import webhooks, writing
from portal.pool import actions as machines
from portal.pool import refused_joins
from portal.pool.models import JoinRequest, Limit, Machine, UserGroup
from portal.recipes import saving
from portal.refusals import Refusal
from roost import protocol
from roost.account_records import NewInvitation
from roost.classad import literal
from roost.submit.source import Answers, Source
from roost.template_records import TemplateChange
from tests.access.table import USERS
from tests.dispatch.simulation import Simulation, upload
from tests.storage.clients import sha

# Whatever holds SECRET is the owner's alone. MARKUP must never reach a page as it is.
SECRET = "hush7"
MARKUP = "<x-evil>"
PASSWORD = "a long password"
DATA = f"{MARKUP},b\n{SECRET} in a file,{MARKUP}\n".encode()
TEXT = "executable = run.sh\nqueue\n"
SWEEP = f"""\
executable = run.sh
arguments = $(word) $(size)
environment = WRITTEN={SECRET}
getenv = COPIED
transfer_input_files = {MARKUP}.csv
+Note = "{MARKUP}"
queue size, word from (
{"".join(f"{size} {MARKUP}{chr(10)}" for size in range(6))})
"""
FLOW = f"""\
JOB {MARKUP} {{
executable = run.sh
environment = WRITTEN={SECRET}
}}
JOB last {MARKUP}.sub
PARENT {MARKUP} CHILD last
"""


class World:
    def __init__(self):
        hashed = make_password(PASSWORD)
        self.users = {
            role: User.objects.create(username=role, password=hashed, is_admin=role == "admin")
            for role in USERS
        }
        self.owner = self.users["owner"]
        UserGroup.objects.create(name="lab").members.add(self.owner, self.users["member"])
        Limit.objects.create(name="licence", max_running=1)
        self.sessions = {role: _session(user) for role, user in self.users.items()}
        self.tokens = {role: self.token(role) for role in USERS}
        self.tokens |= {"machine": "m" * 32, "revoked": "r" * 32}
        self.names = self._ways_in() | self._joins() | self._jobs()
        self.names |= self._workflow()
        writing.write_due()

    def token(self, role, **options):
        return actions.create_token(self.users[role], MARKUP, **options)[1]

    def _ways_in(self):
        host = webhooks.allow("hooks.invalid")
        invitation = invitations.invite(self.users["admin"], NewInvitation(), "")
        return {
            "password": PASSWORD,
            "new_password": "another long password",
            "token": actions.create_token(self.owner, "spare")[0].pk,
            "sign_in_secret": actions.create_sign_in_link(self.users["other"]).split("/")[-2],
            "reset_secret": resets.create_link(self.users["other"]).split("/")[-2],
            "invitation": invitation.id,
            "invitation_secret": invitation.url.split("/")[-2],
            "host": host.pk,
            "webhook": webhooks.add(self.owner, f"https://hooks.invalid/{SECRET}{MARKUP}").pk,
        }

    def _joins(self):
        token, secret = machines.create_join_token(self.owner, note=MARKUP)
        waiting = JoinRequest.objects.create(token=token, name=f"{MARKUP}2", credential_digest="w")
        refused_joins.record(MARKUP, "", Refusal(MARKUP, "bad_name"))
        machines.revoke(machines.enrol(secret, "gone", self.tokens["revoked"]))
        return {
            "join_token": token.pk,
            "join_request": waiting.pk,
            "enrolment": json.dumps({"token": secret, "name": "new", "credential": "n" * 32}),
            "installer": _installer(),
        }

    def _jobs(self):
        """Job 0 has completed, 1 has failed, 2 is held, 3 runs, and the rest wait."""
        pool = Simulation(self.owner)
        row = {"credential_digest": digest(self.tokens["machine"]), "group": "lab"}
        outdated = {"version": "0.0.1", "upgrades": protocol.Upgradability(installer="tar.gz")}
        agent = pool.machine(MARKUP, ad={"Note": literal(MARKUP)}, row=row, **outdated)
        folder = upload(self.owner, {f"{MARKUP}.csv": DATA, "unused": b"unused"})
        source = Source(SWEEP, answers=Answers(imports={"COPIED": {"COPIED": SECRET}}))
        batch = pool.do(submission.submit, self.owner, folder, source, MARKUP)
        log = protocol.Content(data=f"{MARKUP} = 1\nValueError: {SECRET} {MARKUP}\n".encode())
        agent.end(files={f"{MARKUP}.csv": DATA}, stdout=log, stderr=log, notices=[MARKUP])
        agent.end(exit_code=1, stdout=log, stderr=log)
        agent.end(outcome=protocol.Outcome.START_FAILED, message=MARKUP)
        agent.start()
        batch.refresh_from_db()
        plain_folder = upload(self.owner)
        plain = pool.do(submission.submit, self.owner, plain_folder, Source(TEXT))
        finished = pool.do(submission.submit, self.owner, plain_folder, Source(TEXT), MARKUP * 2)
        pool.do(remove, self.owner, finished, None, MARKUP)
        shared = TemplateChange(batch=plain.pk, name=MARKUP, about=MARKUP, groups=["lab"])
        hello = protocol.Hello(advert=agent.advert, attempts=agent.attempts)
        return {
            "no_text": sha(b"")[:16],  # the version of an empty layer
            "text": json.dumps(TEXT)[1:-1],
            "folder": folder.pk,
            "input": f"{MARKUP}.csv",
            "output": f"{MARKUP}.csv",
            "batch": batch.pk,
            "plain_batch": plain.pk,
            "finished_batch": finished.pk,
            "job": f"{batch.pk}.0",
            "failed_job": f"{batch.pk}.1",
            "cause": groups.counted(batch)[0].id,
            "template": saving.save(self.owner, None, shared)[0].pk,
            "machine": Machine.objects.get(name=MARKUP).pk,
            "hello": msgspec.json.encode(hello).decode(),
            "claimed_blob": sha(DATA),
            "unclaimed_blob": sha(b"unused"),
        }

    def _workflow(self):
        folder = upload(self.owner, {f"{MARKUP}.sub": TEXT.encode()})
        batch = submission.submit(self.owner, folder, Source(FLOW, f"{MARKUP}.dag"))
        remove(self.owner, batch, None)
        again = {"folder": folder.pk, "source": {"text": FLOW, "name": f"{MARKUP}.dag"}}
        return {"workflow": batch.pk, "correction": json.dumps(again)}


def _session(user):
    client = Client()
    client.force_login(user)
    return client.session.session_key


def _installer():
    shelf, built = Shelf.of_portal(), Installer("tar.gz", roost.__version__, "agent", 0, sha(b""))
    with shelf.workbench() as bench:
        (bench / built.file).touch()
        shelf.stock(bench, [built])
    return built.file
