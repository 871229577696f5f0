rule publish:
    """Scores the predictions, and writes the result tables and problems.csv."""
    input:
        receipts=planned("publish", "after"),
    output:
        receipt=job_file("publish", "done"),
    log:
        job_file("publish", "log"),
    localrule: True
    conda:
        ENVIRONMENT
    script:
        "../workflow_scripts/run_job.py"


rule report_page:
    """report.html, and its tables as LaTeX."""
    input:
        receipts=planned("report", "after"),
    output:
        receipt=job_file("report", "done"),
    log:
        job_file("report", "log"),
    localrule: True
    conda:
        ENVIRONMENT
    script:
        "../workflow_scripts/run_job.py"
