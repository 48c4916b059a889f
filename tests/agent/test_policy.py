"""The policy and the runner together, with no socket, process or real clock."""

import pytest

from agent import adverts, policy
from agent import events as e
from agent.platforms.base import Senses
from agent.probes import MAX_ATTRIBUTES, Printout
from agent.runner import State
from agent.sensing import Loads
from agent.settings import read_settings
from roost.classad import Ad
from roost.protocol import Outcome
from tests.agent.test_runner import Bench
from tests.agent.test_settings import DETECTED

QUIET = {"LoadAvg": 0, "ForeignLoadAvg": 0, "CpuBusyTime": 0, "ClockDay": 2, "ClockMin": 0}


class Desk:
    """One running job under a configuration."""

    def __init__(self, file, text, **job):
        file.write_text(text)
        self.ad = Ad.from_text(read_settings(file, "m", DETECTED).policy)
        self.tell, self.job, self.sensed = Bench(), Ad(job), dict(QUIET)
        self.tell.start("a")
        self.attempt = self.tell.runner.attempts["a"]

    def starts(self, **sensed):
        return Ad(QUIET | sensed, self.ad).evaluate("Start", self.job)

    def at(self, now, paused=False, **sensed):
        """The kinds of instruction that follow."""
        self.sensed |= sensed
        case, done = policy.Case(self.attempt, now, Ad(self.sensed, self.ad), self.job), []
        while ruling := policy.rule(case, paused):
            done += self.tell(ruling, now)
        return [type(each) for each in done]


@pytest.fixture
def desk(tmp_path):
    return lambda text, **job: Desk(tmp_path / "agent.conf", text, **job)


@pytest.mark.parametrize("line", ["use POLICY : Desktop", "POLICY = desktop"])
def test_a_desktop_yields_to_its_owner(desk, line):
    desk = desk(line)
    assert [desk.starts(KeyboardIdle=idle) for idle in (800, 1000)] == [False, True]
    assert (desk.starts(), desk.starts(OnBattery=True)) == (True, False)
    assert desk.at(10, KeyboardIdle=5) == [e.Freeze]
    assert desk.at(100, KeyboardIdle=95) == []
    assert desk.at(320, KeyboardIdle=315) == [e.Thaw]
    assert desk.at(400, KeyboardIdle=0) == [e.Freeze]
    assert desk.at(990) == []
    assert desk.at(1010) == [e.Thaw, e.Interrupt]
    assert desk.attempt.verdict.outcome is Outcome.EVICTED


def test_nights_and_weekends_end_on_monday_morning(desk):
    desk = desk("POLICY = nights and weekends")
    times = [(5, 1079), (5, 1080), (6, 600), (0, 600), (1, 479), (1, 480)]
    starts = [desk.starts(ClockDay=day, ClockMin=minute) for day, minute in times]
    assert starts == [False, True, True, True, True, False]
    assert desk.at(1, ClockDay=1, ClockMin=479) == []
    assert desk.at(61, ClockMin=480) == [e.Interrupt]


def test_a_load_ceiling_does_not_flap_at_its_edge(desk):
    desk = desk("POLICY = load_ceiling\nMAX_LOAD = 2")
    assert [desk.starts(LoadAvg=load) for load in (2, 2.1)] == [True, False]
    assert desk.at(5, LoadAvg=8, ForeignLoadAvg=1.9) == []
    assert desk.at(10, ForeignLoadAvg=2.1) == [e.Freeze]
    assert desk.at(15, ForeignLoadAvg=0) == desk.at(60, ForeignLoadAvg=1.9) == []
    assert desk.at(65, ForeignLoadAvg=1.3) == [e.Thaw]


def test_suspend_alone_holds_the_job_for_as_long_as_it_is_true(desk):
    desk = desk("SUSPEND = Busy")
    assert desk.at(1) == []
    assert [desk.at(2, Busy=True), desk.at(3), desk.at(4, Busy=False)] == [[e.Freeze], [], [e.Thaw]]


@pytest.mark.parametrize(("want", "then"), [("false", [e.Interrupt]), ("true", [])])
def test_want_suspend_chooses_between_suspend_and_preempt(desk, want, then):
    assert desk(f"WANT_SUSPEND = {want}\nPREEMPT = true").at(1) == then


def test_retirement_counts_run_time_and_not_suspension(desk):
    desk = desk("PREEMPT = Go\nSUSPEND = Busy\nMAXJOBRETIREMENTTIME = 2 * $(MINUTE)")
    assert desk.at(10, Go=True) == []
    desk.at(20, Go=False, Busy=True)
    desk.at(120, Busy=False)
    assert (desk.at(219), desk.at(220)) == ([], [e.Interrupt])


def test_a_job_may_ask_for_less_retirement(desk):
    desk = desk("MaxJobRetirementTime = 100", MaxJobRetirementTime=5)
    desk.tell(e.Retire("a", "Outranked."))
    assert (desk.at(4), desk.at(5)) == ([], [e.Interrupt])


def test_kill_and_want_vacate_cut_the_grace_short(desk):
    assert desk("PREEMPT = true\nWANT_VACATE = false").at(1) == [e.Kill]
    desk = desk('PREEMPT = true\nKILL = Activity == "Vacating" && $(ActivityTimer) > 3')
    assert [desk.at(10), desk.at(12), desk.at(15)] == [[e.Interrupt], [], [e.Kill]]


def test_a_pause_ends_whatever_continue_says(desk):
    desk = desk("CONTINUE = false")
    assert [desk.at(1, paused=True), desk.at(2, paused=True)] == [[e.Freeze], []]
    assert desk.at(3) == [e.Thaw]
    assert desk.attempt.state is State.RUNNING


def test_a_run_time_limit_evicts(desk):
    desk = desk("use POLICY : Desktop, Limit_Job_Runtimes(60)\nMaxSuspendTime = 9")
    assert (desk.at(59), desk.at(62)) == ([], [e.Interrupt])


@pytest.mark.parametrize(("own", "foreign"), [(2, 0), (1, 1), (0, 2)])
def test_only_time_that_no_job_used_is_foreign_load(own, foreign):
    loads = Loads(Senses(0, 0, load=0), now=0, cores=2)
    for now in range(5, 60, 5):
        loads.update(Senses((own + foreign) * now, own * now, load=8 * own + foreign), now, 15)
    found = loads.attributes()
    assert found["ForeignLoadAvg"] == found["LoadAvg"] - found["CondorLoadAvg"] == foreign


def test_an_advert_goes_out_when_any_clause_turns_and_otherwise_slowly():
    texts = {"Start": '(Owner =?= "a" && Away) || KeyboardIdle > 900', "Away": "KeyboardIdle > 100"}
    ad, pacer, sent = Ad.from_text(texts), adverts.Pacer(0), []
    points = adverts.turning_points(ad)
    for now in range(0, 1000, 5):
        sensed = {"KeyboardIdle": 60 + now, "LoadAvg": now % 2 / 3}
        answers = [point.evaluate(Ad(sensed, ad)) for point in points]
        if pacer.due(answers, sensed, now, interval=600):
            pacer.sent(answers, sensed, now)
            sent.append(now)
    assert (sent[:2], sent[3:]) == ([0, 45], [845])


def test_a_probe_whose_value_never_rests_cannot_flood_the_portal():
    pacer, sent = adverts.Pacer(0), 0
    for tenth in range(6000):
        pacer.owed = True
        sent += pacer.due([], {}, tenth / 10, interval=10**6)
    assert sent <= adverts.BURST + 600 / adverts.EARNING_SECONDS


def test_a_probes_noise_is_left_out():
    printout = Printout("my_")
    printout.take(b'\xef\xbb\xbfA = 1\r\nwarning: x\nB = "t')
    printout.take(b'wo"\nC = (\n\xff\x00\n' + b"x" * 100_000 + b"\n- one\nA = 2\n")
    printout.take(b"".join(b"N%d = 1\n" % number for number in range(1000)))
    printout.end()
    assert printout.ads["one"] == {"my_A": "1", "my_B": '"two"'}
    assert len(printout.ads[""]) == MAX_ATTRIBUTES
