"""A model and the rows on which its behaviour is explained."""

import numpy as np

from analyses.binding.columns import LABEL_NAMES
from analyses.binding.model_inputs import input_rows
from analyses.context import Context
from analyses.evaluation.figures import Figures
from analyses.evaluation.predictions import among
from analyses.evaluation.sample import Sample
from analyses.evaluation.settings import ExplanationSettings
from analyses.evaluation.subject import Subject


class Probe:
    def __init__(self, settings: ExplanationSettings, context: Context) -> None:
        self._sample = Sample(settings, context)
        table = self._sample.table
        self.subject = Subject(context, settings.model, table)
        counted = self._sample.kept
        self.data = input_rows(
            table, self.subject.model, context, [*self._sample.identifiers, table.find(*LABEL_NAMES)]
        )[counted]
        self.seed = context.options.seed
        drawn = np.sort(np.random.default_rng(self.seed).permutation(len(self.data))[: settings.rows])
        self.rows, self.groups = self.data[drawn], among(among(self._sample.groups, counted), drawn)
        self.output = None if settings.output is None else self.subject.output_index(settings.output)
        if len(self.subject.outputs) == 1:
            self.output = 0

    def figures(self) -> Figures:
        figures = self._sample.figures(len(self.rows), self.groups)
        figures.assumptions.append("This describes the model near the data. It proves nothing about other inputs.")
        return figures
