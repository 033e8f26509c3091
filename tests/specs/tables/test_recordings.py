import json
import shutil
import sys
from functools import partial

import numpy as np
import pytest

import workbench
from reports.render import REPORT_FILES
from specs.errors import InputError
from tests.support.recorders import write_bag, write_csv, write_json_lines, write_mcap, write_mdf, write_ulog
from workbench.cli import main

FAST, SLOW = np.arange(500) / 100, (np.arange(50) * 100 + 3) / 1000
SPEED = np.where(np.arange(500) == 234, 31.0, 20.0)  # too fast for one sample, between two of the limit
DRIVE = {"wheels": (FAST, {"speed": SPEED}), "signs": (SLOW, {"limit": np.full(50, 30.0)})}
RECORDERS = {
    "mdf": write_mdf,
    "mcap json": write_mcap,
    "mcap protobuf": partial(write_mcap, encoding="protobuf"),
    "mcap ros2": lambda path, topics: next(write_bag(path, topics, "MCAP").glob("*.mcap")),
    "ros2 mcap": partial(write_bag, storage="MCAP"),
    "ros2 sqlite": write_bag,
    "ros1": partial(write_bag, storage="ROS1"),
    "ulog": write_ulog,
}
WRITERS = RECORDERS | {"json lines": write_json_lines}


def essence(record):
    return (
        record.outcome,
        record.values,
        record.assumptions,
        record.tables,
        record.bound,
        [p.series for p in record.plots],
    )


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_record_of_the_same_csv(tmp_path, name):
    log, plain = WRITERS[name](tmp_path / "log", DRIVE), write_csv(tmp_path / "plain.csv", DRIVE)
    for formula, robustness in (("always(speed <= limit)", -1), ("always(rate(speed) < 40 * limit)", 100)):
        found, expected = workbench.stl(formula, log), workbench.stl(formula, plain)
        assert found.values["robustness"] == pytest.approx(robustness)
        found.bound["traces"]["time"] = "time"  # a recording's is `time (s)`
        assert essence(found) == essence(expected)


@pytest.mark.parametrize("name", RECORDERS)
def test_a_channel_that_falls_silent_while_the_recording_goes_on_is_no_pass(tmp_path, name):
    log = RECORDERS[name](tmp_path / "log", DRIVE | {"signs": (SLOW[:10], {"limit": np.full(10, 40.0)})})
    assert workbench.stl("always(limit > 0)", log).outcome == "inconclusive"
    assert workbench.stl("always(speed < limit)", log).outcome == "inconclusive"
    assert workbench.stl("always(speed < limit)", log, max_gap="inf").values["robustness"] == 9


@pytest.mark.parametrize("name", ["mdf", "mcap json", "ros2 sqlite", "ulog"])
def test_a_short_silence_at_either_end_counts(tmp_path, name):
    late, early = (SLOW[5:], {"late": np.ones(45)}), (SLOW[:-5], {"early": np.ones(45)})
    log = RECORDERS[name](tmp_path / "log", DRIVE | {"a": late, "b": early})
    for formula in ("always(late > 0)", "eventually[0,0.3s](late > 0)", "always(early > 0 -> next(early > 0))"):
        assert workbench.stl(formula, log).outcome == "inconclusive"
    for formula in ("always[1s,inf](late > 0)", "always[0,4s](early > 0)", "always(limit > 0)"):
        assert workbench.stl(formula, log).outcome == "holds"
    assert workbench.stl("always(early > 0)", log, max_gap="1s").outcome == "holds"


@pytest.mark.parametrize("name", ["mdf", "mcap json", "ros1"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, name):
    log = RECORDERS[name](tmp_path / "log", DRIVE)
    log.write_bytes(log.read_bytes()[: log.stat().st_size // 2])
    with pytest.raises(InputError, match="cut short"):
        workbench.stl("always(speed < 40)", log)


def test_a_name_must_mean_one_channel(tmp_path):
    log = write_mcap(tmp_path / "log", DRIVE | {"radar": (SLOW, {"speed": np.full(50, 5.0)})})
    with pytest.raises(InputError, match="could be 'wheels.speed' or 'radar.speed'"):
        workbench.stl("always(speed < 9)", log)
    with pytest.raises(InputError, match="did you mean 'radar.speed'"):
        workbench.stl("always(radar.sped < 9)", log)
    assert workbench.stl('always(radar.speed < 9 and "/wheels/speed" > 19)', log).values["robustness"] == 1


def test_the_index_of_a_bag_alone_is_refused(tmp_path):
    with pytest.raises(InputError, match="name the bag's folder"):
        workbench.stl("always(speed < 40)", write_bag(tmp_path / "bag", DRIVE) / "metadata.yaml")


def test_a_missing_library_is_named_with_its_command(tmp_path, monkeypatch):
    log = write_ulog(tmp_path / "log", DRIVE)
    monkeypatch.delitem(sys.modules, "specs.tables.recordings.ulog", raising=False)
    monkeypatch.setitem(sys.modules, "pyulog", None)
    with pytest.raises(InputError, match="pip install pyulog"):
        workbench.stl("always(speed < 40)", log)


@pytest.fixture(scope="module")
def measurement(tmp_path_factory):
    from asammdf import MDF, Signal

    time, raw = np.arange(6.0), np.array([0, 1, 1, 0, 2, 0], np.uint8)
    gears = {
        "val_0": 0,
        "text_0": "P",
        "val_1": 1,
        "text_1": "D",
        "val_2": 2,
        "text_2": "R",
        "val_3": 3,
        "text_3": "D-",
    }
    scaled = {"val_0": 2, "text_0": "not available", "default_addr": {"a": 0.5, "b": 1}}
    with MDF(version="4.10") as mdf:
        mdf.append(
            [
                Signal(raw, time, name="speed", unit="km/h", conversion={"a": 10, "b": 5}),
                Signal(raw, time, name="gear", conversion=gears),
                Signal(raw, time, name="level", conversion=scaled),
                Signal(raw, time, name="range", invalidation_bits=raw == 2),
                Signal(np.array([b"on", b"off"] * 3), time, name="lamp", encoding="utf-8"),
            ]
        )
        return mdf.save(tmp_path_factory.mktemp("mdf") / "rig.mf4")


@pytest.mark.parametrize(
    ("formula", "outcome"),
    [
        ("always(speed <= 25)", "holds"),
        ('always("speed (km/h)" < 25)', "violated"),
        ('always(gear == "D" -> speed == 15)', "holds"),
        ('always(gear != "R")', "violated"),
        ('always(gear != "D-")', "holds"),
        ("always(gear <= 2)", "holds"),
        ("always(level < 9)", "inconclusive"),
        ("always[0,3](1 <= level <= 1.5)", "holds"),
        ("always(range < 9)", "inconclusive"),
        ('always(lamp == "on" -> next(lamp == "off"))', "holds"),
    ],
)
def test_mdf_conversions_and_invalid_samples(measurement, formula, outcome):
    assert workbench.stl(formula, measurement).outcome == outcome


def test_a_state_that_the_file_does_not_declare_is_refused(measurement):
    with pytest.raises(InputError, match="declares no state 'backwards' of 'gear'; known: P, D, R"):
        workbench.stl('always(gear != "backwards")', measurement)


def test_the_record_has_a_channels_unit(measurement):
    assert workbench.stl("always(speed < 30)", measurement).bound["traces"]["signal_units"] == "speed (km/h)"


def test_json_lines_have_nested_keys_and_place_their_faults(tmp_path):
    log = tmp_path / "log.jsonl"
    lines = ['{"t": 0, "pose": {"x": [1, 2]}}', '{"t": 1, "pose": {"x": [1, 3]}}']
    log.write_text("\n".join(lines))
    assert workbench.stl("always(pose.x[1] < 4)", log).values["robustness"] == 1
    log.write_text("\n".join([*lines, '{"t": 2, "pose": {"x": [1, null]}}']))
    assert workbench.stl("always(pose.x[1] < 4)", log).outcome == "inconclusive"
    log.write_text("\n".join([*lines, '{"t": 2, "po']))
    with pytest.raises(InputError, match="line 3: the line is not JSON"):
        workbench.stl("always(pose.x[1] < 4)", log)


def test_long_json_lines_give_the_same_record(tmp_path, monkeypatch):
    log = write_json_lines(tmp_path / "log", DRIVE)
    expected = workbench.stl("always(speed <= limit)", log)
    monkeypatch.setattr("specs.tables.json_lines.ARROW_BYTES", 0)
    monkeypatch.setattr("specs.tables.json_lines.DECODER", None)
    assert essence(workbench.stl("always(speed <= limit)", log)) == essence(expected)


def test_evidence_on_a_bag_rechecks_and_is_not_failed_for_want_of_its_reader(tmp_path, monkeypatch):
    for module in ("workbench.api.run", "reports.consistency"):
        monkeypatch.setattr(f"{module}.render_reports", lambda *_: dict.fromkeys(REPORT_FILES, b""))
    monkeypatch.setattr("analyses.known_answers.require_passed", list)
    write_bag(tmp_path / "drive", DRIVE)
    asked = "{id: R, text: It keeps near the limit., stl: {formula: always(speed < limit + 2), traces: drive}}"
    (tmp_path / "plan.yaml").write_text(f"requirements: [{asked}]")
    assert main(["run", str(tmp_path / "plan.yaml"), "--out", str(tmp_path / "out"), "--jobs", "1", "--no-cache"]) == 0
    shutil.rmtree(tmp_path / "drive")
    assert main(["recheck", str(tmp_path / "out"), "--jobs", "1"]) == 0
    monkeypatch.setitem(sys.modules, "specs.tables.recordings.bags", None)
    assert main(["recheck", str(tmp_path / "out"), "--jobs", "1"]) == 3


def one_group(tmp_path, channels, version="4.10", edit=lambda channels: None):
    from asammdf import MDF, Signal

    with MDF(version=version) as mdf:
        mdf.append([Signal(np.array(values), np.arange(6.0), name="x", **rest) for values, rest in channels])
        edit(mdf.groups[0].channels)
        return mdf.save(tmp_path / "log.mf4")


@pytest.mark.parametrize("version", ["3.30", "4.10"])
@pytest.mark.parametrize(
    ("codes", "text", "outcome"),
    [([1, 2, 3, 9, 2, 1], "Init", "inconclusive"), ([9] * 6, "SNA", "inconclusive"), ([1, 9] * 3, "On", "holds")],
)
def test_a_code_for_no_value_is_no_measurement(tmp_path, version, codes, text, outcome):
    log = one_group(tmp_path, [(codes, {"conversion": {"val_0": 9, "text_0": text}})], version)
    assert workbench.stl("always(x > 0)", log).outcome == outcome


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1", "utf-16-le", "utf-16-be"])
def test_mdf_text_is_read_in_its_encoding(tmp_path, encoding):
    texts = [text.encode(encoding) for text in ["aus", "aus", "Störung"] * 2]
    log = one_group(tmp_path, [(texts, {"encoding": encoding})])
    assert workbench.stl('always(x != "Störung")', log).values["first_violation"] == 2


def test_what_an_mdf_channel_states_of_itself_counts(tmp_path):
    ramp = [(np.arange(6.0), {})]
    log = one_group(tmp_path, ramp, edit=lambda channels: setattr(channels[0], "unit", "ms"))
    assert workbench.stl("always(rate(x) < 5)", log).values["robustness"] == pytest.approx(-995)
    log = one_group(tmp_path, ramp, edit=lambda channels: setattr(channels[1], "flags", 1))  # all invalid
    assert workbench.stl("always(x < 9)", log).outcome == "inconclusive"
    log = one_group(tmp_path, [(np.full(6, 10.0), {}), *ramp])
    with pytest.raises(InputError, match="could be 'group0.channel1.x' or"):
        workbench.stl("always(x < 9)", log)
    assert workbench.stl("always(channel1.x < 9)", log).values["robustness"] == -1


@pytest.mark.parametrize("write", [write_mdf, write_csv])
@pytest.mark.parametrize("times", [[0.8, 2, 2.9, 4.9], [2, 4.9]])
def test_a_signal_without_a_rate_is_unknown_before_its_first_sample(tmp_path, write, times):
    log = write(tmp_path / "log", DRIVE | {"status": (times, {"ready": np.ones(len(times))})})
    for formula in ("eventually[0,0.2s](ready)", "always(speed > 0 -> ready)"):
        assert workbench.stl(formula, log, max_gap="inf").outcome == "inconclusive"
    assert workbench.stl("always[2s,inf](speed > 0 -> ready)", log, max_gap="inf").outcome == "holds"


def test_what_a_null_object_would_hold_is_missing(tmp_path):
    from mcap.writer import Writer

    rows = [{"t": at, "y": 1} if at % 2 else {"t": at, "pose": None if at == 8 else {"x": 1}} for at in range(20)]
    (tmp_path / "lines").write_text("\n".join(map(json.dumps, rows)))
    with (tmp_path / "mcap").open("wb") as file:
        writer = Writer(file)
        writer.start()
        channel = writer.register_channel("/car", "json", 0)
        for at, row in enumerate(rows):
            writer.add_message(channel, at * 10**9, json.dumps(row).encode(), 0)
        writer.finish()
    for log in tmp_path.iterdir():
        assert workbench.stl("always(pose.x > 0)", log, max_gap="inf").outcome == "inconclusive"
        assert workbench.stl("always[0,7](pose.x > 0)", log, max_gap="inf").outcome == "holds"
