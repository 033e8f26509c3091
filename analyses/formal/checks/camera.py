"""For each image of a data set, nothing that happens to a camera within given ranges alters the answer."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from analyses.binding.data import in_threads
from analyses.claims.argument import AllOf, AnyOf, Argument, Lazy, by_digest, only_refuting
from analyses.claims.camera_effects import LIMITS, Setting
from analyses.claims.camera_layers import LONGEST_SIDE, cell_counts, cells
from analyses.claims.scene import Scene
from analyses.claims.subject import Subject
from analyses.context import Context
from analyses.evidence import Cell, Table
from analyses.formal.camera_trials import Trials, accuracy_by_severity, drawn_in, in_words, run_trials, severity
from analyses.formal.checks.camera_settings import Settings
from analyses.formal.checks.decisions import bind_classifier
from analyses.formal.checks.points import LISTED_POINTS, Points, model_and_table
from analyses.formal.checks.share import STATUS_WORDS, share_finding
from analyses.formal.checks.size_search import PASSES
from analyses.formal.findings import start_finding, vacuous
from analyses.formal.kind import with_prover
from analyses.formal.pictures import show_change
from analyses.formal.prover import Prover
from analyses.intervals import proportion
from analyses.judging.finding import Finding, Open
from analyses.judging.observation import Observation
from analyses.judging.proof import Proof
from analyses.judging.statistic import SHARE, Figure, Statistic
from analyses.kinds import Kind
from analyses.parallel import spans
from encoders.model import Model
from specs.errors import UnsupportedModel

MOST_CELLS = 1024  # for each image
IMAGES_AT_ONCE = 64  # a recheck holds the networks of so many
ORDER = (
    "The effects act on the image as the model takes it, after any resizing and cropping, in this order: translation, "
    "rotation and zoom, patch, blur, haze, contrast, brightness. Pixels saturate at black and white."
)
INDEPENDENT = "The images, or their groups, are drawn independently from the operating conditions."


class _AnySize(Subject):
    @staticmethod
    def _vet(onnx: Model) -> None:
        """A model with too many weights for a proof can still be tested."""


def _why_no_proof(settings: Settings, subject: Subject, scene: Scene) -> str:
    sides = scene.image.height, scene.image.width
    if not settings.prove:
        return "`prove` is false"
    if subject.opaque:
        return subject.opaque
    if subject.inputs.codings:
        return "the model takes whole numbers"
    if max(sides) > LONGEST_SIDE:
        return f"proofs are for images of up to {LONGEST_SIDE} pixels a side"
    if (count := math.prod(cell_counts(scene.camera, *sides).values())) > MOST_CELLS:
        return f"the ranges would need {count:,} proofs for each image, past the limit of {MOST_CELLS:,}"
    try:
        scene.claim(cells(scene.camera, *sides)[0], "")
    except UnsupportedModel as refusal:
        return f"with these effects {refusal.cause}"
    return ""


def _try(scenes: Sequence[Scene], count: int, context: Context, prover: Prover) -> dict[int, Trials]:
    """By position, the images whose trials end in time. The order is random, as files are sorted by class."""
    seed, start = context.options.seed, time.monotonic()
    order, done = np.random.default_rng(seed).permutation(len(scenes)).tolist(), dict[int, Trials]()

    def run(positions: list[int], deadline: float) -> int:
        with suppress(TimeoutError):
            results = in_threads(lambda at: run_trials(scenes[at], count, (seed, at), deadline), positions, context)
            done.update(zip(positions, results, strict=True))
        return len(done)

    tried = context.recall("images tried", partial(run, order, start + prover.seconds))
    run([at for at in order[: tried if isinstance(tried, int) else None] if at not in done], math.inf)  # in a recheck
    prover.spend(min(time.monotonic() - start, prover.seconds))
    return dict(sorted(done.items()))


def _cell_claims(scene: Scene) -> list[Lazy]:
    parts = enumerate(cells(scene.camera, scene.image.height, scene.image.width), 1)
    return [Lazy(partial(scene.claim, cell, f"{scene.name}, cell {number}")) for number, cell in parts]


def _unproved(prover: Prover, parts: Sequence[Lazy], *, search: bool = False) -> Sequence[Lazy]:
    """From the first cell that is not proved. A proved one keeps only its digest, since each has a network."""
    for index, part in enumerate(parts):
        if (prover.decide if search else prover.standing)(part.force()).status != "holds":
            return parts[index:]
        part.built = by_digest(part.force())
    return []


def _search(prover: Prover, parts: Sequence[Lazy]) -> None:
    _unproved(prover, parts, search=True)


def _prove(prover: Prover, images: Sequence[Sequence[Lazy]]) -> None:
    """Images that time out share what the quick ones left."""
    for _ in range(PASSES):
        again = []
        for span in spans(len(images), IMAGES_AT_ONCE):
            prover.spread(_search, images[span], prover.seconds / (len(images) - span.start))
            for left in (_unproved(prover, parts) for parts in images[span]):
                if left and prover.worth_more_time(prover.standing(left[0])):
                    again.append(left)
        images = again


def _decide(prover: Prover, scenes: Sequence[Scene], failures: list[Setting | None], provable: bool) -> list[Argument]:
    """Each image's argument. `failures` has what the trials found, and ends with the counterexamples that stand."""
    arguments: list[Argument] = []
    searched: dict[int, list[Lazy]] = {}
    for index, (scene, failure) in enumerate(zip(scenes, failures, strict=True)):
        routes: list[Argument] = []
        if failure:
            prover.prove(trial := scene.trial(), suspects=[np.array(list(failure.values()))], seconds=0)
            routes.append(only_refuting(trial))
        elif provable:
            searched[index] = _cell_claims(scene)
            routes.append(scene.goal.by_rules(AllOf(searched[index])))
        arguments.append(AnyOf(routes))
    _prove(prover, list(searched.values()))
    for index in searched:
        if witness := prover.standing(arguments[index]).witness:
            failures[index] = scenes[index].setting(witness)
    return arguments


def _accept_trials(finding: Finding, settings: Settings, unbroken: Figure, broken: Sequence[str], count: int) -> None:
    """Puts the grounds of a test in place of those of a proof."""
    tested = f"Tested, not proved: {len(broken)} of {count} images failed in up to {settings.trials} trials each."
    if settings.at_least == 1:
        failure = f"{tested} One is {broken[0]}." if broken else ""
        finding.grounds = [Observation(chances=unbroken.units, met=tested, failure=failure, replayed=True)]
    else:
        size = f"95% interval, from {unbroken.units} independent images or groups"
        lead = f"{tested} The required "
        finding.grounds = [Statistic.limit("unbroken_share", unbroken, ">=", settings.at_least, lead, size)]
    finding.details.pop("status", None)
    for figures in (finding.values, finding.intervals, finding.bounds):
        for name in ("certified_share", "certified", "undecided"):
            figures.pop(name, None)


def _show_mildest(finding: Finding, scenes: Sequence[Scene], failures: Sequence[Setting | None]) -> None:
    """An image that is wrong as it stands says less about the camera, and is shown only if there is no other."""
    found = [(scene, failure) for scene, failure in zip(scenes, failures, strict=True) if failure]
    caused = [each for each in found if not each[0].goal.is_broken(each[0].row)]
    if found:
        scene, failure = min(caused or found, key=lambda each: severity(each[0].camera, each[1]))
        failure = drawn_in(scene, failure)
        show_change(finding, scene.goal, scene.name, scene.row, scene.changed(failure), in_words(failure))
        finding.values["mildest_severity"] = severity(scene.camera, failure)
        finding.details["mildest_failure"] = {"image": scene.name, **failure}
        finding.bounds["mildest_severity"] = "upper"


def _ranges_in_words(settings: Settings) -> dict[str, str]:
    given = {name: ends for name, ends in settings if name in LIMITS and ends != Settings.model_fields[name].default}
    return {name: f"{float(low):g} to {float(high):g}" for name, (low, high) in given.items()}


def assess(settings: Settings, context: Context, prover: Prover) -> Finding:
    subject, table = model_and_table(settings, context, _AnySize)
    if (image := subject.image) is None:
        cause = f"say how model '{subject.name}' takes an image, as in `image: {{max_pixel: 1, mean: 0.5, std: 0.5}}`"
        raise context.model_error(subject.name, cause, "path")
    classifier = bind_classifier(settings, subject, context) if settings.tolerance is None else None
    subject, camera = classifier.subject if classifier else subject, settings.camera(image)
    if not camera.ranges:
        raise context.error("name an effect: translation, rotation, zoom, patch, blur, haze, contrast or brightness")
    effects = ", ".join(map(" ".join, _ranges_in_words(settings).items()))
    points = Points.read(settings, table, subject, context, prover)
    goals, barred = points.goals(subject, classifier, settings.tolerance, context)
    names = [table.row_name(row) for row in points.rows]
    scenes = [
        Scene(name, row, image, camera, goal) for name, row, goal in zip(names, points.values, goals, strict=True)
    ]

    tried = _try(scenes, settings.trials, context, prover)
    late = [f"Time ran out after the trials of {len(tried)} of {len(scenes)} images."] * (len(tried) < len(scenes))
    unfinished = [Open(f"{each} Give a longer `timeout`, a smaller `sample` or fewer `trials`.") for each in late]
    if not tried:
        return replace(start_finding(context, prover, subject), grounds=[*unfinished])
    trials, scenes, names = list(tried.values()), [scenes[at] for at in tried], [names[at] for at in tried]
    ties = None if points.groups is None else points.groups[list(tried)]
    failures = [each.failure for each in trials]
    # An image that no effect changes says nothing for the share, unless it is wrong as it stands.
    counted = points.original[list(tried)] & np.array([each.changes or bool(each.failure) for each in trials])
    if not counted.any():
        return vacuous(context, prover, subject, "These effects change no image that was tried")
    why = _why_no_proof(settings, subject, scenes[0])
    arguments = _decide(prover, scenes, failures, provable=not why)

    remark = f"The images were only tested, since {why}. To accept tests as evidence, give `prove: false`." * bool(why)
    finding = share_finding(
        context,
        prover,
        subject,
        arguments,
        ties,
        settings.at_least,
        f"robust ({effects})",
        names=names,
        remark=remark,
        counted=counted,
        noun="images",
    )
    broken_at = np.array([severity(camera, each) if each else math.inf for each in failures])
    groups, unbroken = None if ties is None else ties[counted], np.isinf(broken_at[counted])
    units = len(unbroken if groups is None else np.unique(groups))
    finding.values["unbroken_share"] = share = float(unbroken.mean())
    finding.intervals["unbroken_share"] = interval = proportion(unbroken, groups)
    if not settings.prove:
        broken = [name for name, failure in zip(names, failures, strict=True) if failure]
        _accept_trials(finding, settings, Figure(share, SHARE, interval, units), broken, len(names))
    elif why and isinstance(proof := finding.grounds[0], Proof):
        finding.grounds = [replace(proof, unsettled=f"No image failed in up to {settings.trials} trials. {remark}")]
    finding.grounds = [*unfinished, *finding.grounds, *barred]
    if why:
        finding.method = f"up to {settings.trials} trials on each image, without proofs"
        finding.assumptions = [*subject.assumptions(), ORDER, "A setting that was not tried may still fail."]
        finding.assumptions += [INDEPENDENT] * (settings.at_least < 1)
    else:
        finding.assumptions += [ORDER, "The changed pixels are not rounded to 8 bits again."]
    finding.assumptions += [f"{each} The figures are of those alone." for each in late]

    measured, plot = accuracy_by_severity(
        np.array([each.right for each in trials])[counted], broken_at[counted], groups
    )
    rows: list[list[Cell]] = []
    for at in np.argsort(broken_at, kind="stable")[:LISTED_POINTS]:
        status = STATUS_WORDS.get(prover.standing(arguments[at]).status, "only tested" if why else "undecided")
        rows.append([names[at], status, broken_at[at], in_words(failures[at] or {})])
    finding.tables += [measured, Table("Images, least robust first", ["Image", "Result", "Severity", "Fails at"], rows)]
    finding.plots.append(plot)
    _show_mildest(finding, scenes, failures)
    return finding


KIND = Kind(Settings, with_prover(assess))
