"""What a column's name says that it holds. Only whole words count."""

import re
from enum import Enum, auto


class Says(Enum):
    """What a name suggests. The column's cells then have their say."""

    NOTHING = auto()
    ROW_NUMBERS = auto()  # as pandas and R name the index of a file that they saved
    STEP = auto()  # `step`, `Step No`, `time (s)`: never a door
    COUNTER = auto()  # `trial`, `minute`, `#`: steps, if the cells count
    SHORT_COUNTER = auto()  # `day`, `no`: as likely to be one of a pair of doors
    PARTLY_STEP = auto()  # `big step`, `trial 2`, `x`: refused if the cells count
    PERSON = auto()  # `subject`, `participant ID`: neither a door nor the steps
    DOOR = auto()  # in the long format, as are the next two
    REWARD = auto()
    CHANCE = auto()
    REMARKS = auto()


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_CLOCK = _set("t time timepoint timestamp zeit temps tiempo")
_STEP = _CLOCK | _set("step steps timestep timesteps schritt étape paso")
_UNITS = _set(
    "ms msec sec secs seconds mins minute minutes hour hours days week weeks month "
    "months year years"
)
_COUNTER = _UNITS | _set(
    "# id index idx row rownum trial tick frame period round stage position iteration "
    "episode epoch block session"
)
_SHORT_UNITS = _set("second min day")
_SHORT_COUNTER = _SHORT_UNITS | _set("n no nr num number")
_FILLERS = _SHORT_COUNTER | _set("id s h count of in per the point elapsed")
_LONG_FORMAT = {
    Says.DOOR: _set(
        "door doors option arm condition group choice action variable name"
    ),
    Says.REWARD: _set("reward rewards r value payoff outcome amount"),
    Says.CHANCE: _set("probability prob p chance"),
}
_REMARKS = _set("note notes comment comments remark remarks description")
_PEOPLE = _set("subject participant")


def says(name: str) -> Says:
    """The kind of column that a name stands for."""
    if re.fullmatch(r"Unnamed: 0(\.[0-9]+)*|level_0|\.\.\.[0-9]+|X\.[0-9]+", name):
        return Says.ROW_NUMBERS
    words = _words(re.sub(r"\([^()]*\)|\[[^\[\]]*\]", " ", name))  # without a unit
    for kind, own in _LONG_FORMAT.items():
        if words & own and words <= own | _FILLERS:
            return kind
    if words & _REMARKS:
        return Says.REMARKS
    if words <= _STEP | _COUNTER | _FILLERS:
        if words & _STEP:
            return Says.STEP
        if words & _COUNTER:
            return Says.COUNTER
        if words & _SHORT_COUNTER:
            return Says.SHORT_COUNTER
    if words & _PEOPLE and words <= _PEOPLE | _FILLERS:
        return Says.PERSON
    if words & (_STEP | _COUNTER) or words == {"x"}:
        return Says.PARTLY_STEP
    return Says.NOTHING


def is_time(name: str) -> bool:
    """Whether the column may rise by any even amount, as seconds do, not only by 1."""
    return bool(_words(name) & (_CLOCK | _UNITS | _SHORT_UNITS))


def mentions_probability(name: str) -> bool:
    """Whether a name is one such as `p` or `win probability`."""
    mentioned = _words(name) & _set("probability probabilities prob")
    return bool(mentioned) or says(name) is Says.CHANCE


def names_one_step(name: str) -> bool:
    """Whether a name is one such as `t1` or `step 3`."""
    words = _words(name)
    numbers = set(filter(str.isdigit, words))
    return bool(numbers and words & _STEP) and words <= _STEP | numbers


def is_unnamed(name: str) -> bool:
    """Whether a column has no name, or the one that pandas gives it then."""
    return bool(re.fullmatch(r"(Unnamed: [1-9][0-9]*)?", name))


def _words(name: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return set(re.findall(r"[^\W\d_]+|\d+|#", spaced.lower()))
