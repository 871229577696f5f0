rule train:
    """One experiment, on one target and fold with one seed, into the store."""
    input:
        receipts=planned("train", "after"),
    output:
        receipt=job_file("train", "done"),
    log:
        job_file("train", "log"),
    conda:
        "../envs/affectmake.yaml"
    threads: planned("train", "threads")
    resources:
        gpu=planned("train", "gpu"),
    script:
        "../workflow_scripts/run_job.py"
