"""From settings to the jobs that a run lacks, and from their results to the output folder."""
