"""Take people's rows out of one table, and point out the rows that may have been wrongly taken or left."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from rapidfuzz import fuzz, process

from datamodules.errors import DataError
from datamodules.language.names import Spellings, longer_names
from datamodules.language.request import Row, comparable, mentions

_SHOWN = 5
_MISTYPED = 60


class People:
    """Says which rows of one table belong to the people who are to be forgotten.

    A row belongs to the person in its title. In a table with no titles, it belongs to whom it names.

    Args:
        rows: The table, with one row for each whole conversation or document.
        names: The people to forget.
        keep: The names of other people, which may contain one of those names or look like it.
        where: The table's name, for messages.
    """

    def __init__(self, rows: Sequence[Row], names: Sequence[str], keep: Sequence[str], where: str) -> None:
        self._titles = {comparable(title): title for title in reversed(dict.fromkeys(r.entity for r in rows)) if title}
        self._keep, self._where = sorted(map(comparable, keep), key=len, reverse=True), where
        for name in keep:
            if not any(mentions(f"{row.entity} {row.text}", name) for row in rows):
                raise DataError(f"--keep {name!r}: no row of {where} names them. Check the spelling.")
        owners: dict[int, str] = {}
        for name in sorted(names, key=comparable):
            indices = [index for index, row in enumerate(rows) if self._owns(name, row)]
            if not indices:
                raise DataError(self._not_found(name, rows))
            owners |= dict.fromkeys(indices, self._titles.get(comparable(name), name.strip()))
        self.forget = [
            replace(rows[index], entity=name, neighbour=None, reason=self._reason(name, rows[index]))
            for index, name in sorted(owners.items())
        ]
        self.others = [row for index, row in enumerate(rows) if index not in owners]
        self._names = list(dict.fromkeys(row.entity for row in self.forget))

    def doubts(self, unread: Mapping[str, str]) -> list[str]:
        """Return notes for the user to check. `unread` has, by a row's source, its record's text that was not read."""
        rows, titled = self.others, "Give them the person's title to have them forgotten."
        kinds = {
            f"name the person, as {{}}. {titled}": [
                row for row in rows if self._titles and row.neighbour != "direct" and self._names_anyone(row.text)
            ],
            f"have no title, as {{}}. {titled}": [
                row for row in rows if self._titles and not (row.entity or row.neighbour)
            ],
            "name the person only in a column or a turn that is not read, as {}. If a column says whom a row is about, "
            "add --set columns.title=NAME. If it is part of the prompt, add --set columns.input=NAME.": [
                row
                for row in rows
                if self._names_anyone(unread.get(row.source, "")) and not self._names_anyone(row.text)
            ],
        }
        notes = [f"{len(own)} rows stay that {kind.format(own[0].location)}" for kind, own in kinds.items() if own]
        for name in self._names:
            notes += self._on_other_spellings(name)
            notes += [] if self._titles else self._on_longer_names(name)
        if not self._titles:
            notes.append(
                f"No row has a title, so only the {len(self.forget)} that hold the whole name are forgotten. "
                "If a column says whom a row is about, add --set columns.title=NAME."
            )
        return notes

    def _owns(self, name: str, row: Row) -> bool:
        # Under a neighbour's type, the title says whose neighbour the row is.
        if row.neighbour in ("direct", "indirect"):
            return False
        return comparable(row.entity) == comparable(name) if self._titles else self._is_named(name, row.text)

    def _is_named(self, name: str, text: str) -> bool:
        for other in self._keep:
            if mentions(other, name):
                text = comparable(text).replace(other, "|")
        return mentions(text, name)

    def _names_anyone(self, text: str) -> bool:
        return bool(text) and any(self._is_named(name, text) for name in self._names)

    def _reason(self, name: str, row: Row) -> str:
        if self._titles:
            return "it has their title"
        if row.is_plain:
            return "the document names them"
        if any(role != "system" for role, _ in row.context):
            return "the conversation names them"
        parts = {"the question": row.question, "the answer": row.answer}
        return f"{next((part for part, text in parts.items() if self._is_named(name, text)), 'the prompt')} names them"

    def _other_spellings(self, name: str, rows: Sequence[Row]) -> dict[str, list[Row]]:
        """Return the rows under each other spelling, the likeliest first."""
        spellings, found = Spellings(name), defaultdict(list)
        alike = {key for key, title in self._titles.items() if spellings.is_spelling(title) or mentions(key, name)}
        for row in rows:
            has_alike_title = row.neighbour not in ("direct", "indirect") and comparable(row.entity) in alike
            for spelling in [row.entity] if has_alike_title else dict.fromkeys(spellings.in_text(row.text)):
                found[spelling].append(row)
        return {spelling: found[spelling] for spelling in sorted(found, key=spellings.likeness, reverse=True)}

    def _on_other_spellings(self, name: str) -> Iterator[str]:
        settled = {*self._keep, *map(comparable, self._names)}
        found = {
            text: rows
            for text, rows in self._other_spellings(name, self.others).items()
            if comparable(text) not in settled
        }
        for spelling, rows in list(found.items())[:_SHOWN]:
            is_title = not self._titles or comparable(rows[0].entity) == comparable(spelling)
            fix = f'add "{spelling}" to --forget' if is_title else "give them the person's title"
            yield (
                f"{len(rows)} rows stay that have {spelling!r}, as {rows[0].location}. "
                f"If that is another spelling of {name!r}, {fix}."
            )
        if len(found) > _SHOWN:
            yield f"{len(found) - _SHOWN} more names are like {name!r}. Give --keep those above to see the next ones."

    def _on_longer_names(self, name: str) -> Iterator[str]:
        settled, found = {*self._keep, *map(comparable, self._names)}, defaultdict(list)
        for row in (row for row in self.forget if row.entity == name):
            for longer in longer_names(row.texts, name):
                if comparable(longer) not in settled:
                    found[longer].append(row)
        for longer, rows in list(found.items())[:_SHOWN]:
            yield (
                f"{len(rows)} rows are forgotten that have {name!r} only within {longer!r}, as {rows[0].location}. "
                f'If that is someone else, add --keep "{longer}".'
            )
        if rest := list(found)[_SHOWN:]:
            yield f"So are rows with {len(rest)} more such names: {', '.join(map(repr, rest[: 10 * _SHOWN]))}."

    def _not_found(self, name: str, rows: Sequence[Row]) -> str:
        close = [title for key, title in reversed(self._titles.items()) if mentions(key, name)]
        close += [
            text for text in self._other_spellings(name, rows) if not self._titles or comparable(text) in self._titles
        ]
        if not close and (
            best := process.extractOne(comparable(name), list(self._titles), scorer=fuzz.ratio, score_cutoff=_MISTYPED)
        ):
            close = [self._titles[best[0]]]
        shown = " or ".join(map(repr, list(dict.fromkeys(close))[:3]))
        problem = f"no row of {self._where} {'has that title' if self._titles else 'names them'}"
        return f"--forget {name!r}: {problem}. {f'Did you mean {shown}?' if close else 'Check the spelling.'}"
