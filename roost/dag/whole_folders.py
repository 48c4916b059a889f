"""No description says what a script reads, so it gets a whole folder, if that is not too large."""

from itertools import islice

from roost.submit import paths
from roost.submit.files import FileView
from roost.submit.inputs import walk
from roost.submit.views import DiskView

from . import limits


def contents(files: FileView, directory: str) -> dict[str, bool] | None:
    """Whether each path is a file. Hidden ones are left out. None if there is too much."""

    def enters(path: str) -> bool:
        if path != directory and paths.last_name(path).startswith("."):
            return False
        return not (isinstance(files, DiskView) and files.obstacle(path))

    entries = islice(walk(files, directory, "", enters), limits.FOLDER_FILES + 2)
    found = {path: files.kind(path) == "file" for path, _ in entries}
    size = sum(files.size(path) for path, is_file in found.items() if is_file)
    return found if len(found) <= limits.FOLDER_FILES + 1 and size <= limits.FOLDER_BYTES else None
