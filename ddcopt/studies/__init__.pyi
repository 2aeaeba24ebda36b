from .admission import best_admission as best_admission
from .benchmark.study import bench as bench
from .comparison import compare as compare
from .description import describe as describe
from .explanation import explain as explain
from .papers import reproduce as reproduce
from .worst_cases import worst_case as worst_case
