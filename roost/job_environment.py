"""The variables that a job is given: its sandbox for these, and its cores for those."""

SCRATCH_VARIABLES = (
    "HOME",
    "TMPDIR",
    "TMP",
    "TEMP",
    "APPTAINER_CACHEDIR",
    "SINGULARITY_CACHEDIR",
)
THREAD_VARIABLES = (
    "CUBACORES",
    "GOMAXPROCS",
    "JULIA_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OMP_THREAD_LIMIT",
    "OPENBLAS_NUM_THREADS",
    "PYTHON_CPU_COUNT",
    "ROOT_MAX_THREADS",
    "TF_LOOP_PARALLEL_ITERATIONS",
    "TF_NUM_THREADS",
)
