"""What a column or an array is, by its name: the one table of names that every format consults."""

import re
from collections.abc import Collection
from enum import StrEnum
from functools import lru_cache

CARRY_MARK = "carry:"
FEATURE_MARK = "feature:"
# A column headed `label:owl` or `target:mass` says its task, and then its name.
TASK_MARKS = {"multilabel": "label:", "regression": "target:"}


class Kind(StrEnum):
    """A column of any of these kinds is no feature. One that gets no role of its own is carried."""

    CARRIED = "carried"
    BAG = "bag"
    LABEL = "label"
    SPLIT = "split"
    GROUP = "group"
    INSTANCE_LABEL = "instance_label"
    PERSON = "person"
    FILE = "file"
    OTHER_LABEL = "other label"
    COUNTER = "counter"
    FOLD = "fold"
    CLOCK = "clock"
    ID = "id"


_NUMBER = "(id|no|nr|num|number|code|barcode|name|idx|index)"
_PEOPLE = "(patient|subject|subj|donor|participant|speaker|individual|person|user|volunteer|animal|mouse)"
_MORE_PEOPLE = "(case|pat|pt|sub|sbj|spk|talker|signer|writer|author|student|child|customer|rat|monkey)"
_INSTANCES = "(row|line|instance|inst|frame|patch|tile|cell|event|token|segment|window|step|record|obs)"
_PLACES = "(site|study|visit|batch|plate|scanner|device|hospital|center|centre|family|video|image|doc|trial)"
_TIME_UNITS = "(s|sec|secs|seconds|ms|us|ns|min|utc)"

# The first pattern that matches decides. It must match all of the name's words, joined by `_` in lower case,
# and a `_` in a pattern is optional unless it is written `[_]`.
_NAMES = {
    Kind.BAG: "bags?|bag_(ids?|name|index)|id|file(_name)?|(sequence|series)_id"
    "|(molecule|clip|recording|utterance)(_id|_name)?",
    Kind.LABEL: "labels?|bag_label|class(_label|_name)?|target|category",
    Kind.SPLIT: "split",
    Kind.GROUP: "groups?",
    Kind.INSTANCE_LABEL: "instance_(labels?|class)",
    Kind.PERSON: f"{_PEOPLE}s?|(.*{_PEOPLE}|(.*[_])?{_MORE_PEOPLE})_(submitter_)?{_NUMBER}s?|pids?|mrns?|spk",
    Kind.FILE: "(slide|sample)(_id|_name)?|fcs_file(_name)?",
    Kind.OTHER_LABEL: r"(.*[_])?labels?([_].*|\d+|_ids?)?|ground_truth|y_(true|pred|label)"
    rf"|((true|pred|predicted|bag)_)?(class|target|category)(_({_NUMBER}s?|int|str|enc|encoded))?",
    Kind.COUNTER: rf"index|idx|level_0|row|rowname|counter|{_INSTANCES}_{_NUMBER}s?|instance"
    r"|unnamed_\d+(_\d+)?|index_level_\d+|(.*[_])?(type|term)_id",
    Kind.FOLD: rf"(cv_|k_|test_|val_)?fold(_{_NUMBER}|_\d+)?",
    Kind.CLOCK: rf"(.*[_])?(time_stamp|date_time)(_{_TIME_UNITS})?|(.*[_])?date|(created|recorded)_at|frame|t"
    rf"|((frame|start|end|unix|epoch|elapsed|clock|acquisition)_)?time(_{_TIME_UNITS})?|time_(step|point|index)",
    Kind.ID: rf".*[_](id|uid)s?|id[_].*|uu?id|guid|barcode|accession(_{_NUMBER})?|(file_)?path|{_PLACES}_ids?"
    rf"|(session|specimen)(_{_NUMBER})?|(bag|slide|sample|file|recording|clip|molecule|group)_{_NUMBER}s?",
}
_PATTERNS = {kind: re.compile(re.sub(r"(?<!\[)_", "_?", names)) for kind, names in _NAMES.items()}

# Where no column has a bag's name, the first of these that is present names the bags.
BAG_FALLBACKS = (
    *("slideid", "slide", "slidename", "fcsfilename", "fcsfile", "sampleid", "samplename", "sample"),
    *("patientid", "patient", "caseid"),
)
# A value of these kinds that several bags share may be a reason to keep those bags in one fold.
ID_KINDS = (Kind.PERSON, Kind.BAG, Kind.FILE, Kind.ID)


@lru_cache(maxsize=1 << 16)
def kind_of(name: str) -> Kind | None:
    """What a column or an array of this name is, whatever its case and punctuation. None is a feature."""
    if name.startswith(FEATURE_MARK):
        return None
    if name.startswith(CARRY_MARK):
        return Kind.CARRIED
    if marked_task(name):
        return Kind.OTHER_LABEL
    words = "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.fullmatch(words)), None)


def marked_task(name: str) -> str | None:
    name = name.lower()
    return next((task for task, mark in TASK_MARKS.items() if name.startswith(mark) and name != mark), None)


def is_among(name: str, given: Collection[str | int]) -> bool:
    """Whether an option that lists the columns `given` names this one."""
    return name.casefold() in {str(column).strip().casefold() for column in given}


def plain(name: str) -> str:
    """`name` in lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())
