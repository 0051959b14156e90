"""What a report shows."""

from dataclasses import dataclass

from cdtools.report.gallery import Gallery
from cdtools.stages.changes import WorkList
from cdtools.survey.records import Record


@dataclass(frozen=True)
class Content:
    """`summary` and `registration` are as in their JSON files. `surveys` names BEFORE and AFTER, if they are known."""

    changes: WorkList
    gallery: Gallery
    summary: Record
    registration: Record | None
    surveys: tuple[str, ...]
