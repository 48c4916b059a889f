"""HTCondor's user log, the file that `log =` names."""
