"""The forms of the pages of batches and jobs."""

from django import forms
from django.http import QueryDict

from portal.refusals import Refusal
from roost.submit.form import Form
from roost.submit.source import Source

# The submit page sends all its fields, but those that it hides must not count.
_ALWAYS = ("name", "file", "key")
_GUARDS = {"trial": "trial_jobs", "stop": "max_failures"}  # a checkbox, and its number
_WRITING = ("program", "arguments", "cpus", "memory", "max_jobs_per_machine", "requirements")
_EACH = {"count": ("count",), "file": ("each_file",), "row": ("table", "table_options")}


def _setting(label: str, example: str) -> forms.CharField:
    attributes = {"placeholder": example, "autocomplete": "off", "spellcheck": "false"}
    return forms.CharField(label=label, required=False, widget=forms.TextInput(attributes))


class EditForm(forms.Form):
    """Its fields are named after the description's commands."""

    request_cpus = _setting("Cores", "e.g. 4")
    request_memory = _setting("Memory", "e.g. 8GB")
    request_disk = _setting("Disk", "e.g. 20GB")
    priority = _setting("Priority", "e.g. 10")
    requirements = _setting("Requirements", 'e.g. OpSys == "LINUX"')

    def settings(self) -> dict[str, str]:
        if not self.is_valid():
            raise Refusal(self.errors.as_text(), code="bad_edit")
        if given := {name: text for name, text in self.cleaned_data.items() if text}:
            return given
        raise Refusal("Fill in what you want to change, such as the memory.", code="bad_edit")


def _code(label: str, example: str, help_text: str = "", suggestions: str = "") -> forms.CharField:
    attributes = {"placeholder": example, "class": "code", "spellcheck": "false"}
    widget = forms.TextInput(attributes | ({"list": suggestions} if suggestions else {}))
    return forms.CharField(label=label, required=False, widget=widget, help_text=help_text)


def _number(label: str, initial: int | None = None, help_text: str = "") -> forms.IntegerField:
    return forms.IntegerField(
        label=label, required=False, min_value=1, initial=initial, help_text=help_text
    )


class DraftForm(forms.Form):
    """The submit page: a description's text, or the fields from which one is written."""

    name = forms.CharField(
        label="Batch name (optional)",
        required=False,
        max_length=200,
        help_text="Your batches of one name share a row of the queue.",
    )
    text = forms.CharField(label="Description", required=False, strip=False)
    file = forms.CharField(required=False, max_length=4096)
    key = forms.CharField(max_length=200)
    trial = forms.BooleanField(label="Trial run of", required=False)
    trial_jobs = forms.IntegerField(label="Trial run", min_value=1, max_value=10**9, initial=3)
    stop = forms.BooleanField(label="Stop after", required=False)
    max_failures = forms.IntegerField(label="Stop after", min_value=1, max_value=10**9, initial=20)

    program = _code("Program", "run.sh", "A script or a binary in the folder.", "programs")
    arguments = _code("Arguments", "--seed $(Process)", "$(Process) is the job’s number, from 0.")
    count = _number("How many", 1)
    each_file = _code("Files", "data/*.csv", "In the arguments, $(file) is the job’s.", "patterns")
    table = _code("Table", "params.csv", "CSV, TSV or xlsx, with a header row.", "tables")
    table_options = _code("Options (optional)", "sheet=Runs", "As in “queue from table(…)”.")
    cpus = _number("Cores per job", 1)
    memory = _code("Memory per job", "2GB", "Leave it empty if you do not know.")
    max_jobs_per_machine = _number("At most this many jobs per machine")
    requirements = _code("Requirements", 'OpSys == "LINUX"', "A ClassAd expression.")

    def __init__(self, data: QueryDict | None = None) -> None:
        super().__init__(data)
        self.writes_description = not data or data.get("mode") != "text"
        file = "" if not data or self.writes_description else data.get("file", "")
        self.is_workflow = Source("", file).is_workflow
        if data:
            chosen = _EACH.get(data.get("each", ""), _EACH["count"])
            used = (*_ALWAYS, *((*_WRITING, *chosen) if self.writes_description else ["text"]))
            offered = ["stop"] if self.is_workflow else _GUARDS  # a workflow has no trial
            used += tuple(_GUARDS[box] for box in offered if data.get(box))
            self.fields[chosen[0]].required = True
            self.fields = {name: self.fields[name] for name in used}

    def filled(self) -> Form:
        """The name is left out: it goes with the batch, also if the description is taken over."""
        given = self.cleaned_data.items()
        apart = (*_ALWAYS, *_GUARDS.values())
        return Form(**{name: value for name, value in given if value and name not in apart})

    def safeguards(self) -> dict[str, str]:
        """As the description's commands."""
        given = self.cleaned_data
        return {name: str(given[name]) for name in _GUARDS.values() if name in given}
