"""What to tell a user whose model is not ONNX. These files are never opened: a pickle runs code when it is loaded."""

from pathlib import PurePath

KERAS = 'a Keras model; convert it with `keras.models.load_model(file).export("model.onnx", format="onnx")`'
TORCH = (
    "a PyTorch file; load the model in Python and convert it with "
    '`torch.onnx.export(model.eval(), (example_input,), "model.onnx")`'
)
PICKLE = (
    "a pickle, which is not opened because it can run code; load it in Python and convert it with "
    "`skl2onnx.to_onnx(model, X[:1])`, or with `onnxmltools` for XGBoost and LightGBM"
)
BY_SUFFIX = {
    ".nnet": "an NNet file; convert it with `nnet2onnx.py` of sisl/NNet, and give its header's means and ranges as "
    "each variable's `mean` and `std`",
    **dict.fromkeys((".h5", ".hdf5", ".keras"), KERAS),
    **dict.fromkeys((".pt", ".pth", ".pt2", ".ckpt", ".safetensors"), TORCH),
    **dict.fromkeys((".pkl", ".pickle", ".joblib", ".sav"), PICKLE),
    ".pb": "a TensorFlow graph; convert it with `python -m tf2onnx.convert --saved-model FOLDER --output model.onnx`",
    ".tflite": "a TensorFlow Lite model; convert it with `python -m tf2onnx.convert --tflite FILE --output model.onnx`",
    ".mat": 'a MATLAB file; convert the network with `exportONNXNetwork(net, "model.onnx")`',
    ".ubj": "an XGBoost model; convert it with `onnxmltools.convert_xgboost`",
    ".cbm": 'a CatBoost model; convert it with `model.save_model("model.onnx", format="onnx")`',
}
BY_START = {
    b"\x89HDF": KERAS,
    b"MATLAB": BY_SUFFIX[".mat"],
    b'{"learner"': BY_SUFFIX[".ubj"],
    b"tree\n": "a LightGBM model; convert it with `onnxmltools.convert_lightgbm`",
    **{bytes([0x80, protocol]): PICKLE for protocol in range(2, 6)},
}


def not_onnx(content: bytes, name: str) -> str:
    """Why a file that did not parse is refused, and how to get one that works."""
    kind = BY_SUFFIX.get(PurePath(name.lower().removesuffix(".gz")).suffix)
    kind = kind or next((kind for start, kind in BY_START.items() if content.startswith(start)), None)
    if not kind and content.startswith(b"PK") and b"/data.pkl" in content[:1024]:
        kind = TORCH
    return f"this is not an ONNX model but {kind}" if kind else "this is not an ONNX model, or it is truncated"
