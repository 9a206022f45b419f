"""Small classes of English words. There is no list of objects: any noun that is not here names one."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


ARTICLES = _words("the a an")
DETERMINERS = ARTICLES | _words(
    """this that these those another each every any some no both either neither all its their your my our
    his her"""
)
NUMBERS = _words("two three four five six seven eight nine ten eleven twelve several many few multiple")
PREPOSITIONS = _words(
    """aboard about above across after against along alongside amid among amongst around at atop before
    behind below beneath beside besides between beyond by down during except for from in inside into like
    near nearby of off on onto opposite out outside over past than through to toward towards under
    underneath unlike up upon via with within without"""
)
NEARNESS = _words(
    "next close closer closest nearer nearest far farther farthest further furthest adjacent away"
)
"""Adjectives that may follow their noun: "the chair closest to the door"."""
SUBORDINATORS = _words("if when while whilst as once where because since so although though")
RELATIVES = _words("that which who whose")
BE = _words("am is are was were be been being")
HAVE = _words("has have had having")
FUNCTION_WORDS = (
    DETERMINERS
    | PREPOSITIONS
    | SUBORDINATORS
    | RELATIVES
    | BE
    | HAVE
    | _words(
        """and or but nor not then also just only almost very too please yes ok okay do does did will would
        shall should could may might must i me you we us he him she it they them itself yourself there here
        what how 's something anything nothing everything"""
    )
)
PRONOUNS = _words("this it which there these those")
"""The words that MCLN takes for a later mention of the target."""

CHOOSING = _words(
    "choose select pick find locate click identify want need seek get grab fetch bring take show"
)
COMMANDS = _words("go move drive navigate head come point turn switch put push pull open close clean check")
"""Verbs when they start a sentence, though several are also nouns or adjectives."""
VIEWING = _words(
    "face faces faced facing look looking stand standing enter entering walk walking sitting viewing"
)

PLACEHOLDERS = _words("one ones others")
GENERIC = _words("object item thing target")
SURROUNDINGS = _words("wall floor ceiling ground")
"""Objects, but seldom the one that is meant."""

COLOURS = _words(
    """black white gray grey brown red green blue yellow orange pink purple beige tan cream silver gold
    golden maroon navy teal turquoise violet dark"""
)
PORTIONS = _words(
    "set pair group stack pile row line bunch cluster couple piece part portion section half kind type sort"
)
"""In "a pile of books", the books are the object."""
RANKS = _words(
    """left right front rear top bottom middle center centre hand north south east west northeast northwest
    southeast southwest leftmost rightmost most first second third fourth fifth last other"""
)
"""They say which one is meant and are never part of its name."""
POSITIONS = RANKS | _words(
    """back side end edge corner direction way position location spot place distance level angle view
    perspective foot head base"""
)
PLACES = _words(
    """room area space scene kitchen bathroom restroom bedroom office hall hallway corridor lobby classroom
    library lounge apartment house home building garage basement attic studio entrance entry exit"""
)
PROPERTIES = _words(
    """color colour shade shape size height width length style design pattern texture material appearance
    rectangle square circle oval triangle cube prism cylinder sphere inch meter metre answer choice
    option"""
)
COMPARISONS = _words(
    """bigger biggest larger largest smaller smallest taller tallest shorter shortest longer longest higher
    highest lower lowest wider widest narrower narrowest darker darkest lighter lightest"""
)
NOUN_SUBSTITUTES = PLACEHOLDERS | COMPARISONS
"""They take the place of a noun that was already said."""
NOT_OBJECTS = NOUN_SUBSTITUTES | COLOURS | PORTIONS | POSITIONS | PLACES | PROPERTIES | NUMBERS | NEARNESS
PARTS = _words("leg arm armrest backrest wheel")
"""Unless they are the target, they describe it and are no other object."""
