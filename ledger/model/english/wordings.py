"""The differences in English wording that leave a statement's meaning as it is."""

# These say nothing that the sentence does not say without them.
FILLERS = frozenset(
    {"a", "an", "the", "actually", "also", "currently", "definitely", "presently", "really"}
)
# Those that may start a phrase which could as well stand at the end.
PREPOSITIONS = frozenset({"after", "at", "before", "during", "for", "from", "in", "on", "since"})
CONTRACTIONS = {
    "can't": "can not",
    "cannot": "can not",
    "won't": "will not",
    "i'm": "i am",
    "i've": "i have",
    "we're": "we are",
    "they're": "they are",
    "&": "and",
    "%": "percent",
}
_COUNTING = "zero one two three four five six seven eight nine ten eleven twelve"
NUMBERS = {word: str(n) for n, word in enumerate(_COUNTING.split())}

# In each row, the later phrases stand for the first. Tenses are kept apart.
_SAME = [
    "likes, enjoys, loves, is fond of, is fan of",
    "like, enjoy, love",
    "does not like, dislikes, does not enjoy",
    "lives in, resides in, is living in, is based in, 's home is in",
    "works at, works for, is working at, is working for, is employed at",
    "works at, is employed by, 's employer is",
    "works as, is working as, is employed as",
    "works on, is working on",
    "is allergic to, has allergy to",
    "is married to, married to",
    "is named, is called",
    "said, said that",
    "says, says that",
    "thinks, thinks that",
    "quit, gave up",
    "is located in, is situated in, located in",
    "is from, comes from",
    "was born in, born in",
    "was born on, born on",
    "bought, purchased",
    "moved to, relocated to",
    "started, began",
    "starts, begins",
    "needs, requires",
    "wants, would like",
    "favorite, favourite",
    "color, colour",
    "email, e mail, email address, e mail address",
    "phone number, telephone number",
]
SYNONYMS = {
    tuple(phrase.split()): row.partition(",")[0].split()
    for row in _SAME
    for phrase in row.split(", ")
}
