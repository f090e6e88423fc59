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
    CATEGORY = "category"
    FOLD = "fold"
    CLOCK = "clock"
    ID = "id"


_CODE = "(id|uid|identifier|key|no|nr|num|number|code|barcode|name|idx|index)"
_PEOPLE = "(patient|subject|subj|donor|participant|speaker|individual|person|user|volunteer|animal|mouse)"
# These name a person only before a word such as `id`.
_MORE_PEOPLE = "(case|pat|pt|sub|sbj|spk|talker|signer|writer|author|student|child|customer|rat|monkey)"
_INSTANCES = "(row|line|instance|inst|frame|patch|tile|cell|event|token|segment|window|step|record|obs)"
_PLACES = "(site|study|visit|batch|plate|scanner|device|hospital|center|centre|family|video|image|doc|trial)"
_UNIT = "(_(s|sec|secs|seconds|ms|us|ns|min|utc))?"
_ANY_WORDS = "(.*[_])?"

# The first pattern that matches decides. It must match all of the name's words, joined by `_` in lower case,
# and a `_` in a pattern is optional unless it is written `[_]`.
_NAMES = {
    Kind.BAG: [
        "bags?|bag_(ids?|name|index)|id|file(_name)?|(sequence|series)_id",
        "(molecule|clip|recording|utterance)(_id|_name)?",
    ],
    Kind.LABEL: ["labels?|bag_label|class(_label|_name)?|target|category"],
    Kind.SPLIT: ["split"],
    Kind.GROUP: ["groups?"],
    Kind.INSTANCE_LABEL: ["instance_(labels?|class)"],
    Kind.PERSON: [
        f"{_PEOPLE}s?|id_{_PEOPLE}|pids?|mrns?|spk|medical_record_{_CODE}",
        f"(.*{_PEOPLE}|{_ANY_WORDS}{_MORE_PEOPLE})_(submitter_)?{_CODE}s?",
    ],
    Kind.FILE: ["(slide|sample)(_id|_name)?|fcs_file(_name)?"],
    Kind.OTHER_LABEL: [
        rf"{_ANY_WORDS}labels?([_].*|\d+|_ids?)?|ground_truth|y_(true|pred|label)",
        f"((true|pred|predicted|bag)_)?(class|target|category)(_({_CODE}s?|int|str|enc|encoded))?",
    ],
    Kind.COUNTER: [
        f"index|{_ANY_WORDS}idx|row|rowname|counter|instance|{_INSTANCES}_{_CODE}s?",
        r"level_0|unnamed_\d+(_\d+)?|index_level_\d+",
    ],
    Kind.CATEGORY: [f"{_ANY_WORDS}(type|term)_id"],
    Kind.FOLD: [rf"(cv_|k_|test_|val_)?fold(_{_CODE}|_\d+)?"],
    Kind.CLOCK: [
        f"((frame|start|end|unix|epoch|elapsed|clock|acquisition)_)?time{_UNIT}|time_(step|point|index)",
        f"{_ANY_WORDS}((time_stamp|date_time){_UNIT}|date)|(created|recorded)_at",
        "frame|clock|t|ts|secs?|seconds",
    ],
    Kind.ID: [
        f".*[_]u?ids?|id[_].*|uu?id|guid|barcode|(file_)?path|{_PLACES}_ids?",
        f"(session|specimen|accession)(_{_CODE})?",
        f"(bag|slide|sample|file|recording|clip|molecule|group)_{_CODE}s?",
    ],
}
_PATTERNS = {kind: re.compile(re.sub(r"(?<!\[)_", "_?", "|".join(names))) for kind, names in _NAMES.items()}
# In a table of bags, these are clocks only if they rise within a bag and never fall.
SHORT_CLOCKS = ("t", "ts", "sec", "secs", "seconds", "clock")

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
    if name.startswith(FEATURE_MARK) or not any(map(str.isalpha, name)):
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


def is_one_word(name: str) -> bool:
    """`donor` may mean other things than `donor_id` does."""
    return name.isalpha() and not name.lower().endswith("id")


def is_among(name: str, given: Collection[str | int]) -> bool:
    """Whether an option that lists the columns `given` names this one."""
    return name.casefold() in {str(column).strip().casefold() for column in given}


def plain(name: str) -> str:
    """`name` in lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())
