"""Linux: a launcher process, a uid and a cgroup for each running job."""
