# This machine alone.
cores: all
scheduler: greedy
