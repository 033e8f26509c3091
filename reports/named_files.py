"""What a requirement's files are to it, which follows from the settings that name them."""

from reports.status import Json
from specs.plan.settings import texts_in

_JUDGED = ("data", "traces", "runs")
_NOT_DATA = ("spec", "physics", "file", "monitor", "thresholds", "cases")


def judged_files(record: Json, evidence: Json) -> set[str]:
    """The measurements under test. Any other file says what is asked, or what they are judged against."""
    judged: set[str] = set()
    others: set[str] = set()
    for key, text in texts_in(record["requirement"]["settings"]):
        (judged if key in _JUDGED else others).update(evidence["patterns"].get(text, ()))
    return judged - others


def reference_models(record: Json) -> list[str]:
    """The models that the one under test is compared with."""
    requirement = record["requirement"]
    named = {text for key, text in texts_in(requirement["settings"]) if key != "model"}
    return [name for name in requirement["models"] if name in named]


def model_files(evidence: Json) -> list[str]:
    """Those of the models under test first, then of those only compared with, then of unused ones.

    Within each rank, the models' own files come before the weights that lie beside them.
    """
    ranks = dict.fromkeys(evidence["models"], 2)
    for record in evidence["records"]:
        references = reference_models(record)
        for name in ranks.keys() & record["requirement"]["models"]:
            ranks[name] = min(ranks[name], int(name in references))
    places = [
        (ranks[name], position > 0, file)
        for name, model in evidence["models"].items()
        for position, file in enumerate(model["files"])
        if file in evidence["files"]
    ]
    return list(dict.fromkeys(file for *_, file in sorted(places, key=lambda place: place[:2])))


def data_sets(evidence: Json) -> list[Json]:
    """The entries of `data`, without the specs, code and monitors of which the plan declares nothing."""
    settings = [record["requirement"]["settings"] for record in evidence["records"]]
    others = {text for key, text in texts_in(settings) if key in _NOT_DATA}
    return [
        entry
        for entry in evidence["data"]
        if entry["name"] not in others or entry["origin"] != "unstated" or entry["description"]
    ]
