"""Small VNN-LIB problems as text and as files."""

import onnx


def spec_text(box, outputs, *assertions):
    lines = [f"(declare-const X_{i} Real)" for i in range(len(box))]
    lines += [f"(declare-const Y_{j} Real)" for j in range(outputs)]
    for i, (low, high) in enumerate(box):
        lines += [f"(assert (>= X_{i} {low}))", f"(assert (<= X_{i} {high}))"]
    return "\n".join(lines + [f"(assert {assertion})" for assertion in assertions]) + "\n"


def save_problem(folder, model, text, name="problem"):
    """The paths of the model and the spec, as strings."""
    onnx.save(model, folder / f"{name}.onnx")
    (folder / f"{name}.vnnlib").write_text(text)
    return str(folder / f"{name}.onnx"), str(folder / f"{name}.vnnlib")
