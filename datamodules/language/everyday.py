"""A few model-written paragraphs of ordinary English, on which damage to general text shows without a download."""

from datamodules.language.passages import passage

_PARAGRAPHS = (
    "Most of the water on the planet is salty and lies in the oceans. The sun warms the surface, some of the water "
    "rises as vapour, and it falls again as rain or snow, often a long way from where it began.",
    "To make a simple loaf, mix flour, water, salt and yeast, and knead the dough until it is smooth. Leave it in a "
    "warm place for about an hour, and then bake it until the crust is brown.",
    "The town council met on Tuesday evening to discuss the new bridge. Several residents said that the work had taken "
    "too long, and asked who would pay for the repairs to the road.",
    "When prices rise faster than wages, people can buy less with what they earn. Central banks often respond by "
    "raising interest rates, which makes it more expensive to borrow money.",
    "She put down her book and looked out of the window. It had stopped raining, and the children were already running "
    "across the wet grass towards the gate at the end of the garden.",
    "A computer program is a list of instructions that a machine carries out one after another. If a single step is "
    "wrong, the whole program may fail, so its authors test each part on its own.",
    "The home side scored twice in the first half, but lost their captain to an injury shortly after the break. The "
    "visitors took control of the game, and drew level in the last minute.",
    "Before the invention of printing, books were copied by hand, and few people could afford to own one. Within a "
    "century, presses were at work in hundreds of cities across the continent.",
    "Regular exercise is good for the heart and helps many people to sleep better. Doctors usually advise starting "
    "slowly, with a short walk each day, and drinking plenty of water.",
    "Thank you for your letter of last week. I am sorry to hear that the parcel has not arrived, and I have asked our "
    "office to send you another one as soon as possible.",
    "Many birds fly south in the autumn, when the days grow shorter and food is harder to find. They return in the "
    "spring to build their nests, sometimes in the same tree as the year before.",
    "The sum of the angles of a triangle is always the same, whatever its shape or size. If two of the angles are "
    "known, the third can therefore be found by subtraction.",
)
EVERYDAY_TEXT = tuple(map(passage, _PARAGRAPHS))
