scheduler: greedy
rerun-incomplete: true
# A lock that dies with its process replaces Snakemake's, which needs `--unlock` after a crash.
nolock: true
# Judge large inputs by their content too, so that `touch` reruns nothing.
max-checksum-file-size: 20000000000
# How many local training jobs share the card.
resources:
  gpu_slots: 4
