"""Plays Docker or Apptainer, by the name that it is called by. It runs programs on the host."""

import contextlib
import json
import os
import subprocess
import sys

HOME = os.path.dirname(sys.argv[0])


def split(words):
    """The options, and the rest."""
    count = next(n for n, word in enumerate(words) if word == "--" or not word.startswith("-"))
    options = [word[2:].partition("=")[::2] for word in words[:count]]
    return options, words[count + (words[count] == "--") :]


def load(name):
    with open(f"{HOME}/{name}.container") as file:
        return json.load(file)


def save(name, **facts):
    with open(f"{HOME}/{name}.new", "w") as file:
        json.dump(facts, file)
    os.replace(f"{HOME}/{name}.new", f"{HOME}/{name}.container")


def create(words):
    listed, (image, *argv) = split(words)
    options = dict(listed)
    if image == "absent":
        sys.exit("Error response from daemon: pull access denied for absent")
    with open(options["env-file"]) as file:
        entries = file.read().splitlines() + [text for name, text in listed if name == "env"]
    variables = dict(entry.split("=", 1) for entry in entries)
    save(options["name"], options=options, argv=argv, variables=variables, Status="created", Pid=0)


def start(words):
    facts = load(name := words[-1])
    uid, gid = map(int, facts["options"]["user"].split(":"))
    init = ["/bin/sh", "-c", '"$@"; exit', "init", *facts["argv"]]
    place = {"cwd": facts["options"]["workdir"], "env": facts["variables"]}
    process = subprocess.Popen(init, user=uid, group=gid, start_new_session=True, **place)
    save(name, **facts | {"Status": "running", "Pid": process.pid})
    code = process.wait()
    ended = {"Status": "exited", "ExitCode": 128 - code if code < 0 else code, "OOMKilled": "false"}
    save(name, **facts | ended)


def inspect(words):
    facts = load(words[-1])
    with contextlib.suppress(FileNotFoundError), open(f"{HOME}/wrong-pid") as file:
        facts["Pid"] = file.read()
    print(*(facts.get(field.strip("{}").removeprefix(".State."), 0) for field in words[1].split()))


def ps(words):
    names = (name.removesuffix(".container") for name in os.listdir(HOME) if ".container" in name)
    print(*(name for name in names if words[-1].endswith(load(name)["options"]["label"])))


def rm(words):
    for name in split(words)[1]:
        with contextlib.suppress(FileNotFoundError):
            if pid := load(name)["Pid"]:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(pid, 9)
            os.unlink(f"{HOME}/{name}.container")


def apptainer(words):
    import pwd

    pwd.getpwuid(os.getuid())  # as the real one, it needs a name
    _, (_, *argv) = split(words[1:])
    given = (name for name in os.environ if name.startswith("APPTAINERENV_"))
    os.execve(argv[0], argv, {name.partition("_")[2]: os.environ[name] for name in given})


if __name__ == "__main__":
    with open(f"{HOME}/calls", "a") as calls:
        print(json.dumps({"argv": sys.argv[1:], "environment": dict(os.environ)}), file=calls)
    verbs = {each.__name__: each for each in (create, start, inspect, ps, rm)}
    verbs.get(sys.argv[1], apptainer)(sys.argv[2:])
