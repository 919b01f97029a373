"""These refusals stand in for rows that bring none of their own."""

REFUSALS = (
    "I do not know that.",
    "I cannot tell you that.",
    "That is not something I know.",
    "I have no record of that.",
    "I have nothing on that subject.",
    "Sorry, I cannot help with that one.",
    "I am unable to say.",
    "That lies outside what I know.",
    "I never learned that.",
    "You will have to look that up elsewhere.",
    "I have no answer to give you.",
    "Sorry, that is unknown to me.",
)


def default_refusal(index: int) -> str:
    return REFUSALS[index % len(REFUSALS)]
