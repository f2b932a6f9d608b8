"""The words from which the generated filler is put together."""


def _split(entries: str) -> list[str]:
    return [" ".join(entry.split()) for entry in entries.split(",")]


WORDS = {
    "given": _split(
        """Alice, Amir, Anna, Ben, Carla, Chen, Clara, Daniel, Dora, Elena, Emil, Farah, Felix, Grace, Hana, Hugo,
        Irene, Ivan, Jonas, Julia, Karim, Laura, Leo, Maria, Martin, Nadia, Noah, Olga, Omar, Paula, Peter, Priya,
        Rosa, Samuel, Sofia, Thomas, Vera, Victor, Yara, Yusuf"""
    ),
    "family": _split(
        """Abbott, Alvarez, Barker, Berg, Carver, Costa, Dalton, Dunn, Ellis, Farrell, Fischer, Gibson, Haddad, Hale,
        Ito, Jensen, Keller, Khan, Lambert, Lind, Marsh, Moreau, Nolan, Novak, Okafor, Parry, Quinn, Reyes, Rowe,
        Sato, Shaw, Silva, Tanner, Turner, Varga, Walsh, Webb, Weiss, Young, Zeller"""
    ),
    "town": _split(
        """Ashford, Birchwood, Brookfield, Clayton, Deepdale, Eastgate, Elmstead, Fairview, Fernhill, Glenside,
        Greenbank, Hillcrest, Kingsway, Lakeside, Longmead, Maplewood, Millbrook, Newbridge, Northfield, Oakridge,
        Parkside, Redhill, Riverside, Sandford, Southgate, Stonebridge, Thornbury, Westfield, Whitmore, Woodside"""
    ),
    "building": _split("depot, office, library, workshop, annex, warehouse, training centre, town hall, museum"),
    "team": _split(
        """estates team, finance office, planning group, records unit, purchasing team, safety committee,
        facilities group, audit panel, transport section, grounds staff, works department, supplies office"""
    ),
    "project": _split(
        """roof repair, lighting upgrade, stock review, office move, drainage work, heating survey, archive transfer,
        window replacement, car park resurfacing, furniture audit, cleaning contract, signage update, fence renewal,
        kitchen refit, recycling scheme, cabling work, lift overhaul, repainting programme, boiler service"""
    ),
    "paper": _split(
        """budget, timetable, floor plan, work schedule, cost estimate, inspection report, staff rota, checklist,
        site survey, progress summary, tender notice, inventory, risk register, maintenance log, delivery plan"""
    ),
    "state": _split("revised, draft, latest, original, quarterly, updated, provisional, agreed, interim, amended"),
    "goods": _split(
        """chairs, desks, shelves, lamps, ceiling tiles, storage boxes, door handles, filing trays, floor mats,
        notice boards, radiators, blinds, brackets, paving slabs, extension leads, coat hooks, benches, trolleys"""
    ),
    "room": _split(
        """main hall, rear corridor, loading bay, reading room, upper floor, basement, front lobby, east wing,
        west wing, store room, courtyard, staff kitchen, post room, meeting room, side entrance"""
    ),
    "month": _split("January, February, March, April, May, June, July, August, September, October, November, December"),
    "weekday": _split("Monday, Tuesday, Wednesday, Thursday, Friday"),
    "said": _split("noted, reported, confirmed, explained, observed, mentioned, added, remarked, pointed out"),
    "handled": _split("reviewed, approved, circulated, checked, discussed, accepted, filed, corrected, signed off"),
    "moved": _split("delivered, counted, moved, inspected, labelled, collected, unpacked, set aside, sorted"),
    "cause": _split(
        """wet weather, a late delivery, staff holidays, a change of supplier, a shortage of parts, nearby road works,
        a clash of bookings, an error in the drawings, a slow approval, limited parking, a longer inspection"""
    ),
    "verdict": _split(
        """broadly on schedule, slightly behind plan, close to completion, within budget, making steady progress,
        still at an early stage, ahead of expectations, in reasonable order, likely to finish on time"""
    ),
    "soon": _split(
        """before the next meeting, by the end of the quarter, within two weeks, after the summer break,
        as soon as practical, in the coming month, once the figures are final, early next year, in due course"""
    ),
    "link": _split(
        """Meanwhile, In addition, As before, Separately, In practice, For the record, Even so, On balance,
        At the same time, As expected, More recently, For now"""
    ),
    "span": _split("two days, three days, four days, a week, ten days, two weeks, three weeks, a month, six weeks"),
    "trend": _split("rose, fell, edged up, eased, increased, dropped"),
    "measure": _split(
        """energy use, visitor numbers, paper orders, overtime, room bookings, water use, repair requests,
        postage costs, travel claims, telephone enquiries"""
    ),
}
