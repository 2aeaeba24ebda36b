"""The largest input that ddcopt accepts."""

MAX_TIME = 10**12
MAX_AMOUNT = 10**9
MAX_DECIMAL_PLACES = 400  # holds every Python float
MAX_JOBS = 2_000_000
MAX_WORKERS = 100_000  # of one gang
MAX_ALL_WORKERS = 4_000_000  # of an instance
MAX_POOLS = 200_000
MAX_SWITCHES = 200_000
MAX_CABLES = 1_000_000  # from pools to hosts, that `reach` makes in a TOML file
MAX_TREE_DEPTH = 32
MAX_JSON_NESTING = 64
MAX_FILE_BYTES = 2**30
MAX_JSON_VALUES = 60_000_000  # commas and brackets: 30 for each job
MAX_TABLE_ROWS = MAX_JOBS + 100  # room for a title and a header
MAX_TABLE_COLUMNS = 16_384  # as in Excel
MAX_TRACE_BYTES = 2**32  # unpacked; a trace is streamed, never held
MAX_TRACE_LINES = 50_000_000
MAX_LINE_LENGTH = 2**16  # characters, in a trace
MAX_INHERITED_PREDECESSORS = 5_000_000  # that dropped jobs hand on to their successors
MAX_SMALL_FILE_BYTES = 2**24  # TOML and PSPLIB
