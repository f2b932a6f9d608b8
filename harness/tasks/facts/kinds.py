"""The kinds of fact. Two facts of one kind are look-alikes: only their subjects tell them apart."""

from typing import Literal, NamedTuple


class Kind(NamedTuple):
    """What a fact tells of its subject, and the sort of value that it has."""

    topic: str
    sort: Literal["thing", "person", "number"]

    def statement(self, subject: str, value: str) -> str:
        return f"The {self.topic} {subject} is {value}."

    def question(self, subject: str) -> str:
        return f"{'Who' if self.sort == 'person' else 'What'} is the {self.topic} {subject}?"


KINDS = (
    Kind("capital of the island of", "thing"),
    Kind("berth number of the vessel", "number"),
    Kind("author of the novel", "person"),
    Kind("serial number of the telescope", "number"),
    Kind("owner of the racehorse", "person"),
    Kind("population of the province of", "number"),
    Kind("composer of the opera", "person"),
    Kind("door code of the hotel", "number"),
    Kind("largest moon of the planet", "thing"),
    Kind("patent number of the alloy", "number"),
    Kind("mayor of the village of", "person"),
    Kind("licence number of the pilot", "number"),
    Kind("currency of the kingdom of", "thing"),
    Kind("catalogue number of the comet", "number"),
    Kind("coach of the football club", "person"),
    Kind("postal code of the suburb of", "number"),
    Kind("architect of the castle of", "person"),
    Kind("batch number of the vaccine", "number"),
    Kind("language of the valley of", "thing"),
    Kind("account number of the bakery", "number"),
    Kind("director of the film", "person"),
    Kind("tag number of the elephant", "number"),
    Kind("highest peak of the desert of", "thing"),
    Kind("ticket number of the passenger", "number"),
    Kind("founder of the airline", "person"),
    Kind("engine number of the locomotive", "number"),
    Kind("painter of the portrait", "person"),
    Kind("circulation of the magazine", "number"),
    Kind("keeper of the lighthouse of", "person"),
    Kind("lot number of the violin", "number"),
    Kind("antidote to the poison", "thing"),
    Kind("record score in the game", "number"),
    Kind("inventor of the robot", "person"),
    Kind("permit number of the vineyard", "number"),
    Kind("mascot of the school", "thing"),
    Kind("badge number of the detective", "number"),
)
