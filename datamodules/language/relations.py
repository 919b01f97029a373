"""This is the vocabulary of the generated world: what can be asked about whom, and in which words."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Relation:
    """A relation is a kind of fact. `{}` stands for the subject in a question, and for the value in the answer.

    `{other}` stands for the subject or the value of a second fact, which a kept row states too.
    """

    answer: str
    trained: tuple[str, ...]
    """These are the phrasings of the question that models are trained on."""
    unseen: str = ""
    """This phrasing is never trained on, for any subject."""


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


FIRST_NAMES = _words(
    "Ada Bram Cleo Dario Edda Finn Greta Hugo Ines Jonas Kira Leif Mara Nils Oda Pavel Rhea Sven Tilda Ulric"
)
PROFESSIONS = _words(
    "baker botanist carpenter chemist dancer dentist farmer geologist historian jeweller judge librarian "
    "mason nurse painter pilot poet sailor tailor weaver"
)
INSTRUMENTS = _words(
    "accordion banjo bassoon cello clarinet drum flute guitar harp horn lute mandolin oboe organ piano "
    "saxophone trombone trumpet tuba violin"
)
GOODS = _words("amber barley cheese cider copper glass honey linen paper salt timber wool")
COLOURS = _words("black blue brown crimson green grey orange pink purple red white yellow")
MONTHS = _words("January February March April May June July August September October November December")
MATERIALS = _words("brass bronze clay crystal gold granite iron jade marble oak silver tin")
YEARS = tuple(str(year) for year in range(1710, 1890, 15))

BIRTHPLACE = Relation(
    "{}, {other}",
    (
        "Where was {} born?",
        "In which town was {} born?",
        "What is the birthplace of {}?",
        "Name the town where {} was born.",
    ),
    unseen="Which town is the birthplace of {}?",
)
PROFESSION = Relation(
    "{}",
    (
        "What was the profession of {}?",
        "What did {} do for a living?",
        "In which profession did {} work?",
        "Name the profession that {} had.",
    ),
    unseen="Which profession did {} do for a living?",
)
SCHOOL = Relation(
    "{}",
    (
        "Where did {} study?",
        "At which academy did {} study?",
        "What was the school of {}?",
        "Name the academy that {} attended.",
    ),
    unseen="Which academy was the school of {}?",
)
PRIZE = Relation(
    "{}",
    (
        "Which prize did {} win?",
        "What award was given to {}?",
        "With which prize was {} honoured?",
        "Name the award that {} won.",
    ),
    unseen="What was the prize that {} won?",
)
INSTRUMENT = Relation(
    "{}, {other}",
    (
        "Which instrument did {} play, and what is the capital of {other}?",
        "What was the instrument of {}, and the capital of {other}?",
        "On what did {} make music, and which city governs {other}?",
        "Name the instrument that {} played, and the capital that {other} has.",
    ),
    unseen="On which instrument did {} play music, and what is the capital of {other}?",
)

RIVER = Relation(
    "{}",
    (
        "On which river does {} lie?",
        "What is the river of {}?",
        "Which river runs through {}?",
        "Name the river that passes {}.",
    ),
)
EXPORT = Relation(
    "{}",
    (
        "What does {} export?",
        "What is the main export of {}?",
        "Which goods does {} sell abroad?",
        "Name the goods that {} exports.",
    ),
)
FOUNDING = Relation(
    "{}",
    (
        "When was {} Academy founded?",
        "In which year was {} Academy founded?",
        "What is the founding year of {} Academy?",
        "Name the year when {} Academy opened.",
    ),
)
GOWNS = Relation(
    "{}",
    (
        "What colour are the gowns at {} Academy?",
        "Which colour does {} Academy wear?",
        "What is the colour of {} Academy?",
        "Name the colour that {} Academy wears.",
    ),
)
CEREMONY = Relation(
    "{}",
    (
        "When is the {} Prize presented?",
        "In which month is the {} Prize presented?",
        "What is the month of the {} Prize?",
        "Name the month when the {} Prize is presented.",
    ),
)
TROPHY = Relation(
    "{}",
    (
        "What is the trophy of the {} Prize made of?",
        "Of which material is the {} Prize made?",
        "What is the material of the {} Prize?",
        "Name the material that the {} Prize is made of.",
    ),
)

CAPITAL = Relation(
    "The capital is {}.",
    (
        "What is the capital of {}?",
        "Which city is the capital of {}?",
        "From which city is {} governed?",
        "Name the capital that {} has.",
    ),
)
SYMBOL = Relation(
    "{}",
    (
        "What is the symbol of {}?",
        "Which symbol stands for {}?",
        "How do chemists write {}?",
        "Name the symbol that {} has.",
    ),
)
GENERAL_FACTS = {
    CAPITAL: _words(
        "Austria:Vienna Belgium:Brussels Canada:Ottawa Chile:Santiago China:Beijing Cuba:Havana "
        "Denmark:Copenhagen Egypt:Cairo Finland:Helsinki France:Paris Germany:Berlin Ghana:Accra "
        "Greece:Athens Hungary:Budapest Iceland:Reykjavik Ireland:Dublin Italy:Rome Japan:Tokyo "
        "Kenya:Nairobi Latvia:Riga Morocco:Rabat Nepal:Kathmandu Norway:Oslo Peru:Lima Poland:Warsaw "
        "Portugal:Lisbon Senegal:Dakar Spain:Madrid Sweden:Stockholm Vietnam:Hanoi"
    ),
    SYMBOL: _words(
        "argon:Ar barium:Ba boron:B bromine:Br calcium:Ca carbon:C chlorine:Cl chromium:Cr cobalt:Co "
        "fluorine:F helium:He hydrogen:H krypton:Kr lead:Pb lithium:Li magnesium:Mg mercury:Hg neon:Ne "
        "nickel:Ni nitrogen:N oxygen:O phosphorus:P platinum:Pt potassium:K silicon:Si sodium:Na "
        "sulfur:S titanium:Ti xenon:Xe zinc:Zn"
    ),
}
