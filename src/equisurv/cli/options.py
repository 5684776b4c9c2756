"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option
from typer.models import OptionInfo

from equisurv.core.limits import MIN_GROUP

_READING, _DESIGN = "Reading the table", "The study's design"


def column(flag: str, text: str, panel: str | None = None) -> OptionInfo:
    return Option(flag, metavar="COL", help=text, rich_help_panel=panel)


def option(metavar: str, text: str, panel: str | None = None, default: str = "") -> OptionInfo:
    """`default` describes what happens without it."""
    return Option(metavar=metavar, help=text, rich_help_panel=panel, show_default=default or True)


Texts = list[str] | None
_FORMATS = "A table: CSV, TSV, Excel, Parquet, Stata, SAS, SPSS or SEER."
Data = Annotated[Path, Argument(metavar="DATA", help=_FORMATS)]
Out = Annotated[Path, option("DIR", "The folder for the results.")]
Time = Annotated[str | None, column("--time", "Time to the event or to the last contact.")]
TimeUnit = Annotated[
    str | None, option("UNIT", "days, weeks, months or years.", default="as --time is named")
]
Event = Annotated[str | None, column("--event", "1 for an event and 0 for censoring.")]
EventValues = Annotated[Texts, option("V", "The value that means an event. May be repeated.")]
Start = Annotated[str | None, column("--start", "The first date, in place of --time.")]
End = Annotated[str | None, column("--end", "The date of the event or last contact.")]

_OTHER_CAUSES = "Count other causes as censored. Results are then net risks."
CensorOtherCauses = Annotated[
    bool, Option("--censor-other-causes", help=_OTHER_CAUSES, rich_help_panel=_DESIGN)
]
_COMPETING = "A value that means a competing event, such as another death. May be repeated."
CompetingValues = Annotated[Texts, option("V", _COMPETING, _DESIGN)]
_COMPETING_COLUMN = "Marks competing events, where --event does not. May be repeated."
CompetingColumn = Annotated[Texts, column("--competing-column", _COMPETING_COLUMN, _DESIGN)]
_ENTRY = "When a row came under observation: a time on the scale of --time, or a date."
Entry = Annotated[str | None, column("--entry", _ENTRY, _DESIGN)]
Origin = Annotated[
    float | None, option("T", "The time that risks count from.", _DESIGN, "where entry starts")
]
_WEIGHT = "How many of the population each row stands for."
SampleWeight = Annotated[str | None, column("--sample-weight", _WEIGHT, _DESIGN)]
_CENSORING = "Model censoring on risk in each group; or use Kaplan-Meier, by group or pooled."
Censoring = Annotated[str, option("risk|group|pooled", _CENSORING, _DESIGN)]
_UNUSED = "It only looks like a death, an entry or a sampling weight. May be repeated."
Unused = Annotated[Texts, column("--drop", _UNUSED, _DESIGN)]
PROTECTED = "A protected attribute, such as sex, age:65 or age:40,60,80. May be repeated."
Protected = Annotated[Texts, column("--protected", PROTECTED)]
_HORIZON = "A time, in the unit of --time. May be repeated."
Horizons = Annotated[list[float] | None, option("H", _HORIZON)]
Cluster = Annotated[
    str | None, column("--cluster", "Identifies patients with several rows, or hospitals.")
]
Categorical = Annotated[Texts, column("--categorical", "Its numbers are codes. May be repeated.")]
_RISK = "Predicted chance of the event. Repeat for each horizon, then each model."
Risk = Annotated[Texts, column("--risk", _RISK)]
Survival = Annotated[Texts, column("--survival", "Predicted chance of no event, likewise.")]
_INPUT = "A model input, for subgroups and the paper's measures. May hold a *."
Covariates = Annotated[Texts, column("--covariate", _INPUT)]
Label = Annotated[str | None, column("--label", "A classifier's outcome: 1 or 0.")]
_CUT, _UNCERTAINTY = "Threshold", "Uncertainty"
_THRESHOLD = "Risks from P up are positive. f1 takes each model's best F1 score."
Threshold = Annotated[str | None, option("P", _THRESHOLD, _CUT, "the observed risk")]
_COSTS = "A missed case is as bad as C false alarms: P is 1 / (1 + C)."
CostRatio = Annotated[float | None, option("C", _COSTS, _CUT)]
Draws = Annotated[int, option("N", "Random draws behind the flags.", _UNCERTAINTY)]
DrawSeed = Annotated[int, option("N", "Their seed.", _UNCERTAINTY)]
Site = Annotated[str | None, column("--site", "A site or period: its own results, and all pooled.")]
_CAUSAL = "Causal questions"
_TREATMENT = "1 for a treatment at baseline: judge the model against the outcome without it."
Treatment = Annotated[str | None, column("--treatment", _TREATMENT, _CAUSAL)]
_MEDIATOR = "What a group may change: split each gap by its paths. May be repeated."
Mediators = Annotated[Texts, column("--mediator", _MEDIATOR, _CAUSAL)]
MaxGap = Annotated[Texts, option("GAP=SIZE", "Exit with status 1 past a limit, such as fnr=0.05.")]
Figures = Annotated[bool, Option("--figures", help="Save figures as PNG and PDF too.")]

Sheet = Annotated[
    str | None, option("NAME", "A workbook's sheet.", _READING, "the one with the columns")
]
_ENCODING = "The file's encoding, such as cp1250."
Encoding = Annotated[
    str | None, option("NAME", _ENCODING, _READING, "UTF-8, UTF-16 or Windows-1252")
]
_MISSING = "A code for a missing value, such as age=999. COL may hold a *. May be repeated."
MissingValues = Annotated[Texts, option("COL=VALUE", _MISSING, _READING)]
_WHERE = "Keep only these rows, such as PARAMCD=OS. May be repeated."
Where = Annotated[Texts, option("COL=VALUE", _WHERE, _READING)]
_FEWEST = "Nothing that may be shared rests on fewer patients."
MinGroup = Annotated[
    int | None,
    Option(metavar="N", min=1, help=_FEWEST, show_default=str(MIN_GROUP), rich_help_panel=_READING),
]
