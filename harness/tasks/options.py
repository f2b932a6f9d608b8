"""Options that several tasks share, so that each has one meaning and one default."""

from harness.core.headings import DOCUMENTS, GRID, PROMPT
from harness.spec import Part, Role, option, setting, values


class Packing(Part.Options):
    pack: bool = option(False, "Plant all depths in one haystack, so that it is read once", heading=PROMPT)


class AtPositions(Part.Options):
    positions: values.Positions | None = setting(
        None, "Indices from 0, in place of depths", heading=GRID, metavar="LIST"
    )


class InPairs(AtPositions):
    pairs: values.Lengths | None = setting(None, "Lengths in key-value pairs", heading=GRID, metavar="LIST")


class InDocuments(AtPositions):
    documents: values.Lengths | None = setting(None, "Lengths in documents", heading=GRID, metavar="LIST")
    shuffle_distractors: bool = option(
        False, "Shuffle the distractors, and say so in the prompt", role=Role.WORDING, heading=DOCUMENTS
    )


class FromData(Part.Options):
    data: values.Location | None = setting(
        None,
        "A published set's file or folder, or a clone of Liu et al.'s repository. Else they are fetched",
        heading=DOCUMENTS,
        metavar="PATH",
    )
