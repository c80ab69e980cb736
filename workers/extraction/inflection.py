"""Recognise a word's dictionary form in a message that inflects it, in an unknown language.

A stemmer needs to be told the language, and misses the sounds that change in names, as in Praha and
"v Praze". So this module matches by shape: the word's stem, a regular change to the stem's last
sound, and an ending.
"""

import re
import unicodedata

_SHORTEST_STEM = 3
_LONGEST_WORD = 40
_MOST_WORDS = 200

# The patterns below are for folded text, which has no capitals and no accents.
_VOWELS = "aeiouyаеиоуыэюяієьъαεηιουωاويىةהוי\u093e-\u094c"  # noqa: RUF001
_VOWEL = f"[{_VOWELS}]"
_DICTIONARY_ENDING = rf"{_VOWEL}{{1,2}}[sσ]?|{_VOWEL}(?:ть|ти|ться|c|n|r|t)|m[ae]k|nen"  # noqa: RUF001
_CASE_ENDING = (
    rf"(?:j?{_VOWEL}\w?"
    r"|[аяыи]ми|[ое](?:го|му)|[еи](?:шь|те)|ов[иі]"  # Russian and Ukrainian  # noqa: RUF001
    r"|i?(?:ami|ach|ego|emu|em|[yi]mi|[yi]ch|o[wv]i)|[ouy]je|ai?ms?|ern|ουσ"  # noqa: RUF001
    r"|[aeiouy]{1,2}(?:ss|st|ll|lt|ks|n|h|se)[aeiou]{1,2}n?(?:ni|si|mme|kin)?"  # Finnish
    r"|[aeiu](?:m|n|yor)\w{1,5})"  # Turkish
)
# How the end of a stem may change before an ending: in Slavic languages, Finnish and Turkish.
_STEM_CHANGES = (
    "k>c k>cz k>g g>dz g>z h>z ch>s t>c t>d st>sc d>dz r>rz p>b p>v kk>k pp>p tt>t nt>nn lt>ll "  # noqa: SIM905
    "rt>rr mp>mm к>ц к>ч г>з г>ж х>с х>ш".split()  # noqa: RUF001
)
_SEMITIC_PREFIX = "[وف]?(?:[بك]?ال|لل|[بلك])?|ו?[בלמשכ]?ה?"  # noqa: RUF001
_UNSPACED = "[\u0e00-\u0eff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
# The kana after a Japanese stem, and the ending of a Korean verb's dictionary form.
_UNSPACED_ENDING = "(?<=[\u3400-\u9fff])[\u3040-\u309f]{1,3}$|(?<=.)하?다$"
# English hardly inflects, so in an English message "lime" is no form of "Lima".
_ENGLISH = (
    r"\b(?:I|[Tt]he|[Ss]he|[Tt]hey|[Mm]y|and|with|of|is|are|has|have|from|at|for|his|our|you|"
    r"lives?|likes?|works?|[a-z]{3,}ed)\b"
)
_PLAIN_LETTERS = str.maketrans("łıđøς", "lidoσ")  # noqa: RUF001


def share_inflected(value: str, messages: list[str]) -> float:
    """Return the share of the words of `value` that `messages` have, as they are or inflected."""
    words = _words(value)[:_MOST_WORDS]
    words = [word for word in words if len(word) > 2 or re.search(_UNSPACED, word)] or words
    exact = {word for message in messages for word in _words(message)}
    inflected = {
        word
        for message in messages
        for is_english in [re.search(_ENGLISH, message)]
        for word in _words(message)
        if not (is_english and word.isascii())
    }
    found = sum(word in exact or _has_form(word, inflected) for word in words)
    return found / len(words) if words else 0


def _has_form(word: str, candidates: set[str]) -> bool:
    """Return whether any of `candidates` looks like an inflected form of `word`."""
    if len(word) > _LONGEST_WORD or any(map(str.isdigit, word)):
        return False
    if re.search(_UNSPACED, word):
        stem = re.sub(_UNSPACED_ENDING, "", word)
        return any(stem in each for each in candidates)
    word = re.sub("^ال(?=...)", "", word)
    forms = [re.escape(word) + (r"\w{0,8}" if len(word) > _SHORTEST_STEM else f"{_CASE_ENDING}?")]
    for stem in _stems(word):
        forms.append(f"{re.escape(stem)}{_CASE_ENDING}{'?' * word.startswith(stem)}")
    if word.endswith("ة"):
        forms.append(rf"{re.escape(word[:-1])}ا?ت\w{{0,3}}")  # noqa: RUF001
    if re.search(r"[aeiou][lrh]?k[aeiouy]$", word):  # Finnish drops this k: Turku, Turussa.
        forms.append(rf"{re.escape(word[:-2])}[aeiouy](?:n|ss|st|ll|lt)[ae]?")
    pattern = re.compile(f"(?:{_SEMITIC_PREFIX})(?:{'|'.join(forms)})")
    return any(map(pattern.fullmatch, candidates))


def _stems(word: str) -> set[str]:
    """Return the stems that `word` may have before an ending."""
    cuts = (
        n for n in range(_SHORTEST_STEM, len(word)) if re.fullmatch(_DICTIONARY_ENDING, word[n:])
    )
    stems = {word, *(word[:n] for n in cuts)}
    for old, new in (change.split(">") for change in _STEM_CHANGES):
        stems |= {stem.removesuffix(old) + new for stem in stems if stem.endswith(old)}
    if word.endswith("nen"):
        stems.add(word[:-3] + "s")
    if last := re.fullmatch(rf"(.{{2,}})([eiоеі])([^{_VOWELS}])", word):  # noqa: RUF001
        # The last vowel may drop, as in Marek and Marka, or change, as in Львів and Львові.
        vowels = ("", "о", "е", "є") if last[2] == "і" else ("",)  # noqa: RUF001
        stems |= {last[1] + vowel + last[3] for vowel in vowels}
    return {stem for stem in stems if len(stem) >= _SHORTEST_STEM}


def _words(text: str) -> list[str]:
    """Split `text` into words in lower case, without their accents."""
    kept = (
        character if unicodedata.category(character)[0] in "LMN" else " "
        for character in unicodedata.normalize("NFKD", text.casefold())
        if not unicodedata.combining(character) or character in "\u3099\u309a"  # Kana's voicing.
    )
    return unicodedata.normalize("NFC", "".join(kept)).translate(_PLAIN_LETTERS).split()
