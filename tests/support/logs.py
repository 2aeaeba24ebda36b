"""A small invented Slurm dump and SWF log."""

SACCT = """\
JobID|JobName|User|Account|State|Submit|Start|End|Elapsed|Timelimit|AllocTRES
71|prep|alice|astro|COMPLETED|2024-03-13T08:00:00|2024-03-13T08:00:10|2024-03-13T09:00:10|01:00:00|02:00:00|billing=8,cpu=8,mem=32G,node=1
71.batch|batch||astro|COMPLETED|2024-03-13T08:00:10|2024-03-13T08:00:10|2024-03-13T09:00:10|01:00:00||cpu=8,mem=32G,node=1
72_1|"scan|bob|bio|TIMEOUT|2024-03-13T08:01:00|2024-03-13T09:00:10|2024-03-13T09:30:20|00:30:10|00:30:00|cpu=16,mem=4096M,node=1
72_1.0|python||bio|CANCELLED|2024-03-13T09:00:11|2024-03-13T09:00:11|2024-03-13T09:30:20|00:30:09||cpu=16,mem=4096M,node=1
73|Zoë|alice|astro|FAILED|2024-03-14T08:00:00|2024-03-14T08:00:20|2024-03-14T08:00:25|00:00:05|UNLIMITED|cpu=1,mem=1.50G,node=1
"""
SWF = """\
; Version: 2.2
; MaxNodes: 4
; MaxProcs: 16
;
  1    0   10  3600   8  12.5   1000   8  7200  2097152  1  3  1  -1  1  -1  -1  -1
  2   60  3550  1810  16   -1  262144  -1  1800       -1  0  4  2  -1  1  -1  -1  -1
  3  900  4520     0  -1   -1      -1   2    -1       -1  1  3  1  -1  1  -1   2  -1
"""
