# Partition, account and the size of jobs are affectmake's settings, under `cluster`.
executor: slurm
jobs: 100 # in the queue at once
retries: 3 # here and not in the rules, where they would multiply through nested Snakemakes
keep-going: true
scheduler: greedy
local-cores: 1
latency-wait: 90 # NFS can hide a new file for a minute
slurm-requeue: true # the plug-in leaves a pre-empted job to SLURM
slurm-status-command: squeue # needs no accounting; `affectmake run` takes sacct where there is some
slurm-init-seconds-before-status-checks: 5
seconds-between-status-checks: 5
slurm-pass-command-as-script: true # or a shell would expand the `$` in a folder's name
