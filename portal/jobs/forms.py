"""The forms of the pages of batches and jobs."""

from django import forms

from portal.refusals import Refusal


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
