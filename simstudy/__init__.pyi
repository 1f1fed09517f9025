# The types of the names that __init__.py loads on first use.
from simstudy.analysis.case_study import analyze as analyze
from simstudy.analysis.estimation import average_effect as average_effect
from simstudy.analysis.estimation import estimate as estimate
from simstudy.errors import DataWarning as DataWarning
from simstudy.errors import FitError as FitError
from simstudy.errors import InputError as InputError
from simstudy.study.commands import run as run
from simstudy.study.commands import simulate as simulate
from simstudy.study.planning.study import Study as Study
from simstudy.study.results import Results as Results
from simstudy.study.results import load as load

__version__: str
__all__: list[str]
