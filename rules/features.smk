rule extract:
    """One group of features, for a share of the utterances that lack them, into the store."""
    output:
        receipt=job_file("extract", "done"),
    log:
        job_file("extract", "log"),
    priority: planned("extract", "priority")
    conda:
        "../envs/affectmake.yaml"
    threads: planned("extract", "threads")
    resources:
        gpu=planned("extract", "gpu"),
    script:
        "../workflow_scripts/run_job.py"


rule merge:
    """The self-contained files in OUT/features, from the store."""
    input:
        receipts=planned("merge", "after"),
    output:
        receipt=job_file("merge", "done"),
    log:
        job_file("merge", "log"),
    conda:
        "../envs/affectmake.yaml"
    script:
        "../workflow_scripts/run_job.py"
