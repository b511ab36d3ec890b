"""Keeps secrets and masked fields out of the record, wherever in a call they turn up."""

import re
from typing import Any

import jsonschema_rs
import msgspec

from reach.contracts import wire
from reach.contracts.messages import Repair
from reach.contracts.shaping import MaskStyle
from reach.core.masking import Masker
from reach.core.masks.rules import HIDDEN, Mask, compiled

# Names are compared in lower case and without separators. `page_token` is no secret.
_SECRET_NAME = re.compile(
    r"(?:passw(?:or)?d|passphrase|pwd|secret|credential|authorization|cookie|cvv|cvc|密码|密钥|口令"
    r"|(?:api|access|private|secret|signing|encryption)key"
    r"|(?<!page)(?<!next)(?<!continuation)(?<!pagination)(?<!sync)token(?!s))s?"
    r"(?:confirm|confirmation|value|hash|\d)?$|^(?:pass|pin|pincode|otp|jwt|bearer)$"
)
_SECRET_LOOK = re.compile(
    r"(?<![A-Za-z0-9_-])(?:"
    r"(?:sk|rk)[-_][\w.-]{16,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}"
    r"|xox[a-z]-[\w-]{10,}|A[KS]IA[0-9A-Z]{16}|AIza[\w-]{30,}|eyJ[\w-]{5,}\.[\w-]{2,}\.[\w-]*"
    r"|(?i:bearer) (?=[A-Za-z]*[\d._~+/-])[\w.~+/=-]{8,}"
    r"|Basic (?=[a-z]*[A-Z\d][a-z]*[A-Z\d])[A-Za-z\d+/]{8,}=*)"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]{0,20}PRIVATE KEY-----|\Z)",
    re.ASCII,
)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,128}:)[^/\s@]{1,256}(?=@)")
# JSON that holds none of these, in any case, matches none of the patterns above.
_HINTS = (
    *("pass", "pwd", "secret", "credential", "authorization", "cookie", "cv", "key", "token"),
    *("pin", "otp", "jwt", "bearer", "basic ", "密", "口令", "://", r"\\u"),
    *("[sr]k[-_]", "gh[pousr]_", "github_pat_", "glpat-", "xox", "akia", "asia", "aiza", "eyj"),
)
# The validator's engine seeks them all at once, some twenty times as fast as `re`.
_has_hint = jsonschema_rs.validator_for(
    {"pattern": "|".join(_HINTS)}, pattern_options=jsonschema_rs.RegexOptions()
).is_valid
_LABEL = re.compile(r"""(?<![\w-])([\w-]{1,64}+)\\*+["']?\s{0,8}[:=：]\s{0,8}""")
_LABELLED = re.compile(r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|[\[{](?s:.*)|[^,;&\n}]+""")
_SEPARATORS = re.compile(r"[\W_]+")
_WORD = re.compile(r"[\w@.+-]+")
# A shorter value would be found in any text, and past so many the search would take too long.
_SHORTEST_ECHO = 4
_MOST_ECHOES = 200


def may_hold_secret(value: object) -> bool:
    """A quick look, which spares most calls the thorough one."""
    return _has_hint(wire.encode(value).lower().decode(errors="replace"))


def _plain(name: str) -> str:
    return _SEPARATORS.sub("", name).lower()


class Discretion:
    """Hides what one call must not show. A value hidden once is also hidden where it is echoed."""

    def __init__(self, masks: tuple[Mask, ...]) -> None:
        self._rules = compiled(masks)
        # Without the executor's key, `hash` redacts.
        self._masker = Masker(masks, None)
        self._hidden: set[str] = set()

    def fields(self, value: Any, path: tuple[str, ...] | None = ()) -> Any:
        """A copy with secret and masked fields hidden, also inside strings."""
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, list):
            return [self.fields(item, path) for item in value]
        if not isinstance(value, dict):
            return value
        shown = {}
        for key, item in value.items():
            style, below = self._style(key, path), None if path is None else (*path, key)
            shown[key] = self._hide(item, style) if style else self.fields(item, below)
        return shown

    def sent(self, args: Any) -> Any:
        """Arguments as a model wrote them: a field may be misplaced, or inside JSON text."""
        return self.fields(args, None)

    def repair(self, repair: Repair) -> Repair:
        if repair.after == repair.path.rpartition(".")[2]:
            return repair  # a field was renamed
        for part in re.split(r"[./\[\]]", repair.path):
            if style := self._style(part):
                before, after = self._hide(repair.before, style), self._hide(repair.after, style)
                return Repair(repair.path, before, after)
        return Repair(repair.path, self.sent(repair.before), self.sent(repair.after))

    def echoes(self, value: Any) -> Any:
        """A copy without the values that have been hidden so far."""
        if not 0 < len(self._hidden) <= _MOST_ECHOES:
            return value
        return _without(value, sorted(self._hidden, key=len, reverse=True))

    def prose(self, text: str | None) -> str | None:
        """A reason or an error, which may quote any argument, or the start of one."""
        if text is None:
            return None
        if len(self._hidden) > _MOST_ECHOES:
            return HIDDEN
        text = str(self.echoes(text))
        for secret in self._hidden:
            start = secret[:16]
            if start in text:
                rest = "".join(f"{re.escape(char)}?+" for char in secret[16:256])
                text = re.sub(re.escape(start) + rest, HIDDEN, text)
        return self._labelled(self._by_look(text), "=\"'")

    def _style(self, key: str, path: tuple[str, ...] | None = None) -> MaskStyle | None:
        """Text and repairs don't tell how deep a field lies, so there its name alone decides."""
        rules = self._rules
        style = rules.style_of_label(key) if path is None else rules.style_at(path, key)
        return style or ("redact" if _SECRET_NAME.search(_plain(key)[-64:]) else None)

    def _hide(self, value: Any, style: MaskStyle) -> Any:
        if isinstance(value, bool):
            return value
        self._remember(value)
        return self._masker.hidden(value, style)

    def _remember(self, value: Any) -> None:
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                self._remember(item)
        elif value is not None and len(text := str(value)) >= _SHORTEST_ECHO:
            self._hidden |= {text, wire.encode(text).decode()[1:-1]}

    def _text(self, text: str) -> str:
        if text.lstrip()[:1] in ("{", "[", '"'):
            try:
                parsed = wire.parse(text)
                shown = self.sent(parsed)
            except (msgspec.DecodeError, RecursionError):
                pass
            else:
                return text if shown == parsed else wire.encode(shown).decode()
        return self._labelled(self._by_look(text))

    def _by_look(self, text: str) -> str:
        text = self._masker.patterns(text)
        return _URL_PASSWORD.sub(rf"\1{HIDDEN}", _SECRET_LOOK.sub(HIDDEN, text))

    def _labelled(self, text: str, signs: str = ":=：") -> str:
        """Hides what follows `password=` or `"phone":`, where the label has one of the signs."""
        parts, done = [], 0
        for label in _LABEL.finditer(text):
            if (
                label.start() >= done
                and self._style(label[1])
                and any(sign in label[0] for sign in signs)
                and (value := _LABELLED.match(text, label.end()))
            ):
                self._remember(_WORD.findall(value[0]))
                parts += [text[done : label.end()], HIDDEN]
                done = value.end()
        return "".join(parts) + text[done:]


def _without(value: Any, secrets: list[str]) -> Any:
    if isinstance(value, list):
        return [_without(item, secrets) for item in value]
    if isinstance(value, dict):
        return {key: _without(item, secrets) for key, item in value.items()}
    if not isinstance(value, str):
        return HIDDEN if str(value) in secrets else value
    for secret in secrets:
        value = value.replace(secret, HIDDEN)
    return value
