"""Writes the small numbers in a date as digits."""

import re

_HAN_DIGITS = str.maketrans("〇零一二两三四五六七八九", "001223456789")
_HAN_NUMBER = re.compile(r"[〇零一二两三四五六七八九十]+")
_WORDS = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
_ENGLISH = {"a": 1, "an": 1} | {word: n for n, word in enumerate(_WORDS.split(), 1)}
_ENGLISH_COUNT = re.compile(rf"\b({'|'.join(_ENGLISH)})(?= (?:minute|hour|day|week|month|year))")


def _han_number(match: re.Match[str]) -> str:
    digits = match[0].translate(_HAN_DIGITS)
    if tens := re.fullmatch(r"(\d?)十(\d?)", digits):
        return (tens[1] or "1") + (tens[2] or "0")
    # Digit by digit is how a year is read, or 零五 minutes. 两三天 is "two or three days".
    return digits if len(digits) in (1, 4) or digits[0] == "0" else match[0]


def with_digits(text: str) -> str:
    text = _HAN_NUMBER.sub(_han_number, text)
    return _ENGLISH_COUNT.sub(lambda match: str(_ENGLISH[match[1]]), text)
