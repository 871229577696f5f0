rule segment:
    """The speech and the words of a share of the recordings that lack them, into the store."""
    output:
        receipt=job_file("segment", "done"),
    log:
        job_file("segment", "log"),
    priority: planned("segment", "priority")
    conda:
        ENVIRONMENT
    threads: planned("segment", "threads")
    resources:
        **requested("segment"),
    script:
        "../workflow_scripts/run_job.py"


checkpoint segmented:
    """The utterances are known from here on, and the other jobs enter the DAG."""
    input:
        receipts=planned("segmented", "after"),
    output:
        receipt=job_file("segmented", "done"),
    log:
        job_file("segmented", "log"),
    localrule: True
    conda:
        ENVIRONMENT
    script:
        "../workflow_scripts/run_job.py"
