"""A saved monitor is a zip file of `monitor.json`, `baseline.onnx`, and `detectors/NAME.onnx` for each detector."""

import io
import json
import zipfile
import zlib
from pathlib import Path

from analyses.monitors.manifest import FORMAT, VERSION, Manifest
from analyses.monitors.monitor import PARTS, SCORE, Monitor
from encoders.model import Model
from specs.errors import InputError
from specs.files import MAX_BYTES, FilePath, read_bytes
from specs.plan.document import LARGEST_DOCUMENT, Places, validate

MANIFEST, BASELINE, DETECTOR = "monitor.json", "baseline.onnx", "detectors/{}.onnx"
NOT_A_MONITOR = "not a monitor file; `workbench monitor train` writes one"


def to_bytes(monitor: Monitor) -> bytes:
    members = {MANIFEST: monitor.manifest.model_dump_json(indent=1).encode() + b"\n"}
    members[BASELINE] = monitor.watched.proto.SerializeToString()
    members |= {DETECTOR.format(name): model.content for name, model in monitor.models.items()}
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED)  # undated, so that its hash repeats
    return content.getvalue()


def require_replaceable(path: FilePath) -> None:
    """A slip of the shell must not turn a log or a model into a monitor."""
    target = Path(path)
    if not target.parent.is_dir():
        raise InputError("its folder does not exist", path)
    if (
        target.exists()
        and target.stat().st_size
        and not (zipfile.is_zipfile(path) and zipfile.Path(path, MANIFEST).exists())
    ):
        raise InputError("exists and is not a monitor file; choose another name", path)


def save(monitor: Monitor, path: FilePath) -> None:
    require_replaceable(path)
    partial = Path(f"{path}.partial")
    partial.write_bytes(to_bytes(monitor))
    partial.replace(path)


def load(source: FilePath) -> Monitor:
    try:
        with zipfile.ZipFile(io.BytesIO(read_bytes(source))) as archive:
            monitor = _unpack(archive, source)
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, RuntimeError, EOFError) as error:
        raise InputError(f"{NOT_A_MONITOR} ({error})", source) from None
    _require_fit(monitor, source)
    return monitor


def _unpack(archive: zipfile.ZipFile, path: FilePath) -> Monitor:
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > MAX_BYTES or archive.getinfo(MANIFEST).file_size > LARGEST_DOCUMENT:
        limits = f"{MAX_BYTES >> 20} MiB in all and {LARGEST_DOCUMENT >> 20} MiB of JSON"
        raise InputError(f"the content is larger than the limit of {limits}", path)
    data = json.loads(archive.read(MANIFEST))
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise InputError(NOT_A_MONITOR, path)
    if data.get("version") != VERSION:
        raise InputError(f"its format has version {data.get('version')}, and this release reads {VERSION}", path)
    manifest = validate(Manifest, data, Places(path))

    def model(member: str) -> Model:
        return Model(archive.read(member), f"{path}: {member}", {})

    models = {detector.name: model(DETECTOR.format(detector.name)) for detector in manifest.detectors}
    return Monitor(manifest, model(BASELINE), models)


def _require_fit(monitor: Monitor, path: FilePath) -> None:
    for detector in monitor.detectors:
        model = monitor.models[detector.name]
        sizes = {port.name: port.size for port in model.outputs}
        found = model.input_count, sizes.get(SCORE), sizes.get(PARTS, 0)
        if (
            found != (len(monitor.labels(detector)), 1, len(detector.parts))
            or monitor.window < monitor.baseline.samples
        ):
            raise InputError(f"the model of '{detector.name}' does not fit its description; train it again", path)
