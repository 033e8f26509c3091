"""The table of supported operators: one lowering function for each."""

from encoders.lowering.node import Lowering
from encoders.operators import (
    algebra,
    attention,
    classical,
    constants,
    control,
    convolution,
    discrete,
    dynamic,
    kernels,
    matrices,
    normalisation,
    piecewise,
    pooling,
    quantised,
    recurrent,
    reductions,
    selection,
    shapes,
    smooth,
    softmax,
    trees,
)

FAMILIES: dict[str, dict[str, Lowering]] = {
    "Arithmetic": algebra.OPERATORS,
    "Matrix products": matrices.OPERATORS,
    "Convolution": convolution.OPERATORS,
    "Pooling and resizing": pooling.OPERATORS,
    "Piecewise linear": piecewise.OPERATORS,
    "Discrete": discrete.OPERATORS | selection.OPERATORS,
    "Smooth functions": smooth.OPERATORS,
    "Softmax and attention": softmax.OPERATORS | attention.OPERATORS,
    "Reductions": reductions.OPERATORS,
    "Normalisation": normalisation.OPERATORS,
    "Recurrent": recurrent.OPERATORS,
    "Control flow": control.OPERATORS,
    "Quantisation": dict(sorted((quantised.OPERATORS | dynamic.OPERATORS).items())),
    "scikit-learn": classical.OPERATORS | kernels.OPERATORS,
    "Tree ensembles": trees.OPERATORS,
    "Shapes": shapes.OPERATORS,
    "Constants": constants.OPERATORS,
}

OPERATORS = {name: lowering for family in FAMILIES.values() for name, lowering in family.items()}
# These read tensors of integers by themselves.
TYPED = FAMILIES["Discrete"].keys() | {"CategoryMapper", "LabelEncoder", "OneHotEncoder"}
