"""Jobs and slots as ClassAds, under HTCondor's names. Each attribute is expression text."""

from msgspec import Struct


class JobAds(Struct, gc=False):
    """The jobs `first` to `first + count - 1` of a batch, whose ads differ only in ProcId.

    `ad` leaves that attribute out.
    """

    batch: int
    first: int
    count: int
    ad: dict[str, str]

    @property
    def procs(self) -> range:
        return range(self.first, self.first + self.count)


class SlotAd(Struct):
    """A slot of a connected machine, or the share of one that a job holds."""

    ad: dict[str, str]
