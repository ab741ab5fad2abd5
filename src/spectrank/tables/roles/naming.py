"""What a column's name says that it holds."""

import re

_RECORD_WORDS = {"id", "uid", "userid", "itemid", "isbn"}
_CODE_WORDS = {"zip", "zipcode", "postcode", "postalcode", "fips", "sku"}
_COUNTER_NAMES = {"index", "idx", "key", "no", "nr", "number", "row", "rownames", "phone"}
_DATE_WORDS = {"date", "datetime", "timestamp"}
_LINKS = {"of", "per", "by", "to"}


def name_words(name: str) -> list[str]:
    """Split a column's name, in any style, into words in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def head_word(name: str) -> str:
    """Return the last word of a name, if that says what it is: not so in "sales to date"."""
    *earlier, last = name_words(name) or [""]
    return "" if _LINKS.intersection(earlier[-1:]) else last


def is_named_as_record(name: str) -> bool:
    """Say whether the name is that of a record's id, such as patient_id."""
    return head_word(name) in _RECORD_WORDS or name_words(name)[:1] == ["id"]


def is_named_as_id(name: str) -> bool:
    """Say whether the name is that of a record's id, or of a code that identifies a thing."""
    return is_named_as_record(name) or head_word(name) in _CODE_WORDS


def is_named_as_counter(name: str) -> bool:
    return "".join(name_words(name)) in _COUNTER_NAMES or name == "Unnamed: 0"  # From pandas.


def is_named_as_date(name: str) -> bool:
    return head_word(name) in _DATE_WORDS
