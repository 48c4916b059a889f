"""The check before submit: a plan against its folder.

The command line runs it on the disk and uploads what it asks for. The portal runs it again on the
manifest, and stores the steps that come out.
"""

from .steps import Review, review
from .uploads import Missing

__all__ = ["Missing", "Review", "review"]
