rule extract:
    """One group of features, for a share of the utterances that lack them, into the store."""
    output:
        receipt=job_file("extract", "done"),
    log:
        job_file("extract", "log"),
    priority: planned("extract", "priority")
    conda:
        ENVIRONMENT
    threads: planned("extract", "threads")
    resources:
        **requested("extract"),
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
        ENVIRONMENT
    resources:
        **requested("merge"),
    script:
        "../workflow_scripts/run_job.py"
