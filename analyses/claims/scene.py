"""One image under every setting of a camera, and what must stay true of it."""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from analyses.binding.image_input import ImageInput
from analyses.claims.argument import Claim, Witness
from analyses.claims.camera_effects import Camera, Setting
from analyses.claims.camera_layers import CameraLayers, Cell, blur_of, input_ranges
from analyses.claims.neighbourhood import Goal
from encoders.builder import NetworkBuilder
from encoders.network import Floats
from specs.query import Query, Region


@dataclass
class Scene:
    name: str
    row: Floats  # the model's inputs for the original
    image: ImageInput
    camera: Camera
    goal: Goal

    @property
    def original(self) -> Floats:
        return self.image.picture(self.row)

    def changed(self, setting: Setting) -> Floats:
        """The model's inputs. A model that takes whole numbers gets the nearest."""
        row = np.empty(len(self.row))
        row[self.image.positions] = self.camera.apply(self.original, setting) * self.image.steps.max_pixel
        return np.rint(row) if self.goal.analysed.inputs.codings else row

    def is_broken(self, setting: Setting) -> bool:
        return self.goal.is_broken(self.changed(setting))

    def setting(self, witness: Witness) -> Setting:
        """The one within the ranges that a point of a cell's claim stands for."""
        values = dict(zip(self.camera.ranges, map(float, witness), strict=True))
        values |= {"blur": blur_of(values["blur"])} if "blur" in values else {}
        return {
            name: min(max(values[name], float(low)), float(high)) for name, (low, high) in self.camera.ranges.items()
        }

    def claim(self, cell: Cell, name: str) -> Claim:
        """No setting in the cell breaks the goal."""
        subject = self.goal.analysed
        builder = NetworkBuilder(len(cell), subject.element_type, rounds_inputs=False)
        row = np.empty(len(self.row), np.int64)
        row[self.image.positions] = CameraLayers(builder, self.camera, cell, self.original).picture()
        if (white := self.image.steps.max_pixel) != 1:
            row = builder.combine("white", [(white, row)])
        network = builder.build(builder.embed(subject.rounding_network, row))
        return Claim(network, self._query(input_ranges(cell)), lambda at: self.is_broken(self.setting(at)), name)

    def trial(self) -> Claim:
        """The same for all settings, as they are, of a black box. It has counterexamples, and no proof."""

        def is_violation(witness: Witness) -> bool:
            return self.is_broken(dict(zip(self.camera.ranges, map(float, witness), strict=True)))

        subject = self.goal.analysed
        box = replace(subject.black_box(subject.run_to_tensor), variant=self.row.astype("<f8").tobytes())
        return Claim(box, self._query(list(self.camera.ranges.values())), is_violation, f"trial of {self.name}")

    def _query(self, ranges: list[tuple[Fraction, Fraction]]) -> Query:
        lower, upper = zip(*ranges, strict=True)
        region = Region(lower, upper, self.goal.cases_after(len(ranges)))
        return Query(len(ranges), len(self.goal.analysed.outputs), (region,))
