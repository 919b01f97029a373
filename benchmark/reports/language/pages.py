"""The pages of a language run, an audit and a removal."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from benchmark.core.folders import claim
from benchmark.core.suite import RowsByLabel
from benchmark.engine.cache.store import Cache
from benchmark.reports.language import breakdown, verdicts
from benchmark.reports.language.taken import taken_rows
from benchmark.reports.pages import Pages, Verdicts
from datamodules.language.question_tables import as_csv
from datamodules.language.words import word_tokenizer
from leaderboards.schema import Result
from leaderboards.tables import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class LanguagePages(Pages):
    """Adds every metric by split, some answers, and a verdict on each person."""

    def tables(self, results: Sequence[Result], rows: RowsByLabel) -> dict[str, list[Table]]:
        by_person = [table for verdict in verdicts.verdicts(results, rows) for table in verdict.tables]
        return {
            "breakdown.md": breakdown.breakdown(results, self.evaluation.setup.request),
            "answers.md": breakdown.sample_answers(rows),
            "verdicts.md": self._cautions(results, rows) + by_person,
        }

    def plots(self, results: Sequence[Result]) -> dict[str, "Figure"]:
        from benchmark.reports.language.plots import relearning

        drawn = super().plots(results)
        return drawn | {"relearning.png": relearning(results)} if self.evaluation.setup.settings.attacks else drawn

    def verdicts(self, results: Sequence[Result], rows: RowsByLabel) -> Verdicts:
        return Verdicts(self._cautions(results, rows), [own.summary for own in verdicts.verdicts(results, rows)])

    def data_read(self) -> list[Table]:
        return taken_rows(self.evaluation.task.request)

    def inspection(self) -> list[Table]:
        from benchmark.reports.language.inspection import inspection, tokenised_rows

        task = self.evaluation.task
        encoder = task.loader.encoder(word_tokenizer(tokenised_rows(task.request))) if task.is_light else task.encoder
        return inspection(task.request, encoder)

    def write_generated_splits(self, out: Path) -> list[str]:
        task = self.evaluation.task
        # Every run and inspection comes here before it writes any row.
        if task.setup.settings.data:
            Cache().note_folder(out)
        if not task.request.notes:
            return []
        folder = out / f"splits-{task.setup.data.hash[:8]}"
        with claim(out) as claimed:
            for name, rows in task.request.splits.items():
                # A file that is already there may have been corrected, so it stays.
                if rows and not (folder / f"{name}.csv").exists():
                    claimed.write({f"{folder.name}/{name}.csv": as_csv(rows)}, private=True)
        return [*task.notes, f"Review them in {folder}. To use your corrections, give --data that folder."]

    def _cautions(self, results: Sequence[Result], rows: RowsByLabel) -> list[Table]:
        audit = self.evaluation.task.audit
        lines = verdicts.broken_premises(results, rows) + (audit.cautions if audit else [])
        return [Table("Read this first", [], [], lines)] if lines else []
