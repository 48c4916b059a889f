"""python -m tests.fuzz.parsers TARGET SECONDS [libFuzzer's options]

Fuzzes one parser with atheris. It goes on after a finding, and keeps one input for each place
that fails in ~/.cache/roost/fuzz/TARGET/findings.
"""

import os
import shutil
import sys
import tempfile
import time
import traceback
from pathlib import Path

import atheris

SLOW_CPU_SECONDS = 10


def load(name):
    if name == "protocol":
        import django
        from django.db import connection

        os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
        django.setup()
        connection.creation.create_test_db(verbosity=0)
        with atheris.instrument_imports(include=["portal.dispatch", "portal.matchmaking"]):
            from tests.fuzz import messages
        return messages.messages, messages.seeds()
    with atheris.instrument_imports(include=["roost"]):
        from tests.fuzz.targets import TARGETS
    target, seeds = TARGETS[name]
    return target, [text.encode(errors="replace") for text in seeds()]


def keeping_findings(target, findings):
    def run(data):
        started = time.process_time()
        try:
            target(data)
            assert time.process_time() - started < SLOW_CPU_SECONDS, "It is too slow."
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = [each for each in frames if "site-packages" not in each.filename][-1]
            kept = findings / f"{type(error).__name__}-{Path(last.filename).stem}-{last.lineno}"
            if not kept.exists():
                print(f"FINDING {kept}\n{traceback.format_exc(-6)[-3000:]}", flush=True)
            if not kept.exists() or len(data) < kept.stat().st_size:
                kept.write_bytes(data)

    return run


def main(name, seconds, *options):
    home = Path.home() / ".cache/roost/fuzz" / name
    corpus, findings, scratch = home / "corpus", home / "findings", home / "scratch"
    for each in (findings, scratch):
        shutil.rmtree(each, ignore_errors=True)
    for each in (corpus, findings, scratch):
        each.mkdir(parents=True, exist_ok=True)
    tempfile.tempdir = str(scratch)  # libFuzzer exits without cleaning up
    target, seeds = load(name)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    flags = [f"-max_total_time={seconds}", f"-artifact_prefix={findings}/", "-max_len=4096"]
    flags += ["-timeout=300", "-rss_limit_mb=1500", "-print_final_stats=1", *options]
    atheris.Setup([sys.argv[0], str(corpus), *flags], keeping_findings(target, findings))
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
