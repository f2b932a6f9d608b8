"""Bland, varied English that reads like the minutes of a facilities department."""

import re
from functools import lru_cache
from random import Random

from haystacks.base import Generated

# Every sentence has enough slots that it seldom comes up twice in a hundred thousand.
OPENINGS = (
    "The {team} met at the {site} on {date} to discuss the {project}.",
    "On {date}, {lead} gave the {team} an update on the {project}.",
    "Planning for the {project} at the {site} began on {date}.",
    "{lead} visited the {site} on a {weekday} in {month} to look at the {project}.",
    "This section covers the {project} at the {site}, which {lead} has led since {month}.",
    "The {project} at the {site} was described in {month} as {verdict}.",
)
DETAILS = (
    "{person} {said} that the {state} {paper} had been {handled} in {month}.",
    "{link}, {count} {goods} were {moved} in the {room} on {date}.",
    "The order for the {goods} was placed under reference {reference}.",
    "Because of {cause}, work in the {room} was put back by {span} from {date}.",
    "According to {person}, {measure} {trend} by {percent} percent in {month}.",
    "The {state} {paper} allows {amount} pounds for new {goods}.",
    "{link}, the {paper} was {handled} by {person} without further comment.",
    "A supplier in {town} quoted {amount} pounds for {count} {goods}.",
    "{person} asked whether the {goods} in the {room} could be {moved} {soon}.",
    "Invoice {reference} was {handled} on {date} and passed to the {team}.",
    "Staff at the {site} {said} that {cause} had affected {measure} for {span}.",
    "Of the {count} {goods} listed in the {paper}, about {percent} percent are kept in the {room}.",
    "{link}, {lead} considers the work in the {room} to be {verdict}.",
    "The {room} was closed for {span} in {month} while the {goods} were {moved}.",
    "A copy of the {state} {paper} is held at the {site} as file {reference}.",
    "Compared with the {town} {building}, {measure} {trend} by {percent} percent over {span}.",
    "It was {person} who first {said} that the {paper} left out the {goods} for the {room}.",
    "No objections were raised when {person} presented the {state} {paper} on {date}.",
    "Some {count} {goods} from {town} are still waiting to be {moved} because of {cause}.",
    "{link}, spending on the {project} stood at {amount} pounds at the end of {month}.",
)
CLOSINGS = (
    "{lead} will send the {state} {paper} to the {team} {soon}.",
    "The {team} agreed to return to the {project} on {date}, with {person} in the chair.",
    "Questions about the {paper} should go to {person} on extension {extension}.",
    "{link}, a further visit to the {site} is planned for {date}.",
    "It was agreed that {person} would look at the {goods} in the {room} {soon}.",
)
_NUMBERS = {
    "count": (12, 400),
    "percent": (2, 40),
    "extension": (2000, 9000),
    "reference": (100_000, 1_000_000),
    "day": (1, 29),
    "amount": (400, 40_000),
}
_PHRASES = {"person": "{given} {family}", "lead": "{person}", "site": "{town} {building}", "date": "{day} {month}"}
_WORD_LISTS = {
    "given": """Alice, Amir, Anna, Ben, Carla, Chen, Clara, Daniel, Dora, Elena, Emil, Farah, Felix, Grace, Hana, Hugo,
        Irene, Ivan, Jonas, Julia, Karim, Laura, Leo, Maria, Martin, Nadia, Noah, Olga, Omar, Paula, Peter, Priya, Rosa,
        Samuel, Sofia, Thomas, Vera, Victor, Yara, Yusuf""",
    "family": """Abbott, Alvarez, Barker, Berg, Carver, Costa, Dalton, Dunn, Ellis, Farrell, Fischer, Gibson, Haddad,
        Hale, Ito, Jensen, Keller, Khan, Lambert, Lind, Marsh, Moreau, Nolan, Novak, Okafor, Parry, Quinn, Reyes, Rowe,
        Sato, Shaw, Silva, Tanner, Turner, Varga, Walsh, Webb, Weiss, Young, Zeller""",
    "town": """Ashford, Birchwood, Brookfield, Clayton, Deepdale, Eastgate, Elmstead, Fairview, Fernhill, Glenside,
        Greenbank, Hillcrest, Kingsway, Lakeside, Longmead, Maplewood, Millbrook, Newbridge, Northfield, Oakridge,
        Parkside, Redhill, Riverside, Sandford, Southgate, Stonebridge, Thornbury, Westfield, Whitmore, Woodside""",
    "building": "depot, office, library, workshop, annex, warehouse, training centre, town hall, museum",
    "team": """estates team, finance office, planning group, records unit, purchasing team, safety committee,
        facilities group, audit panel, transport section, grounds staff, works department, supplies office""",
    "project": """roof repair, lighting upgrade, stock review, office move, drainage work, heating survey,
        archive transfer, window replacement, car park resurfacing, furniture audit, cleaning contract, signage update,
        fence renewal, kitchen refit, recycling scheme, cabling work, lift overhaul, repainting programme,
        boiler service""",
    "paper": """budget, timetable, floor plan, work schedule, cost estimate, inspection report, staff rota, checklist,
        site survey, progress summary, tender notice, inventory, risk register, maintenance log, delivery plan""",
    "state": "revised, draft, latest, original, quarterly, updated, provisional, agreed, interim, amended",
    "goods": """chairs, desks, shelves, lamps, ceiling tiles, storage boxes, door handles, filing trays, floor mats,
        notice boards, radiators, blinds, brackets, paving slabs, extension leads, coat hooks, benches, trolleys""",
    "room": """main hall, rear corridor, loading bay, reading room, upper floor, basement, front lobby, east wing,
        west wing, store room, courtyard, staff kitchen, post room, meeting room, side entrance""",
    "month": "January, February, March, April, May, June, July, August, September, October, November, December",
    "weekday": "Monday, Tuesday, Wednesday, Thursday, Friday",
    "said": "noted, reported, confirmed, explained, observed, mentioned, added, remarked, pointed out",
    "handled": "reviewed, approved, circulated, checked, discussed, accepted, filed, corrected, signed off",
    "moved": "delivered, counted, moved, inspected, labelled, collected, unpacked, set aside, sorted",
    "cause": """wet weather, a late delivery, staff holidays, a change of supplier, a shortage of parts,
        nearby road works, a clash of bookings, an error in the drawings, a slow approval, limited parking,
        a longer inspection""",
    "verdict": """broadly on schedule, slightly behind plan, close to completion, within budget, making steady progress,
        still at an early stage, ahead of expectations, in reasonable order, likely to finish on time""",
    "soon": """before the next meeting, by the end of the quarter, within two weeks, after the summer break,
        as soon as practical, in the coming month, once the figures are final, early next year, in due course""",
    "link": """Meanwhile, In addition, As before, Separately, In practice, For the record, Even so, On balance,
        At the same time, As expected, More recently, For now""",
    "span": "two days, three days, four days, a week, ten days, two weeks, three weeks, a month, six weeks",
    "trend": "rose, fell, edged up, eased, increased, dropped",
    "measure": """energy use, visitor numbers, paper orders, overtime, room bookings, water use, repair requests,
        postage costs, travel claims, telephone enquiries""",
}
WORDS = {slot: re.split(r",\s+", words) for slot, words in _WORD_LISTS.items()}


def fill(template: str, rng: Random, fixed: dict[str, str] | None = None) -> str:
    """Draw a word for each {slot} that `fixed` does not settle."""
    parts = template.replace("}", "{").split("{")
    parts[1::2] = [fixed[slot] if fixed and slot in fixed else _word(slot, rng) for slot in parts[1::2]]
    return "".join(parts)


def _word(slot: str, rng: Random) -> str:
    if slot in WORDS:
        return rng.choice(WORDS[slot])
    if slot in _PHRASES:
        return fill(_PHRASES[slot], rng)
    number = rng.randrange(*_NUMBERS[slot])
    return f"{number:,}" if slot == "amount" else str(number)


class Prose(Generated):
    """The default filler, whose sentences are drawn from templates."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._written = _written_with(seed)

    def write(self, rng: Random) -> str:
        return _paragraph(rng) + _paragraph(rng)


@lru_cache(maxsize=4)
def _written_with(seed: int) -> dict[int, str]:
    """Tasks and runs in one process share their blocks, since writing them is most of the cost of a short run."""
    return {}


def _paragraph(rng: Random) -> str:
    subject = {name: _word(name, rng) for name in ("team", "site", "project", "lead")}
    templates = [rng.choice(OPENINGS), *rng.sample(DETAILS, rng.randint(3, 6)), rng.choice(CLOSINGS)]
    return fill(" ".join(templates), rng, subject) + "\n\n"
