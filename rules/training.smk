rule train:
    """One experiment, on one target and fold with one seed, into the store."""
    input:
        receipts=planned("train", "after"),
    output:
        receipt=job_file("train", "done"),
    log:
        job_file("train", "log"),
    conda:
        ENVIRONMENT
    threads: planned("train", "threads")
    resources:
        **requested("train"),
    script:
        "../workflow_scripts/run_job.py"
