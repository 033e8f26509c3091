"""PX4's ULog, through pyulog."""

import io
from contextlib import redirect_stdout

from pyulog import ULog

from specs.errors import InputError
from specs.tables.recordings.channels import Channel, Recording, Wanted

MICRO = 1e6


def read(path: str, wanted: Wanted) -> Recording:
    with open(path, "rb") as file, redirect_stdout(io.StringIO()):  # pyulog prints its warnings
        log = ULog(file)
    if log.file_corruption:
        raise InputError("the ULog file is damaged, so some of its samples are lost", path)
    fields = {
        f"{topic.name}{f'[{topic.multi_id}]' if topic.multi_id else ''}.{field}": (topic.data["timestamp"], values)
        for topic in log.data_list
        for field, values in topic.data.items()
    }
    chosen = wanted.among(fields, path)
    channels = {name: Channel(fields[field][0] / MICRO, fields[field][1]) for name, field in chosen.items()}
    return Recording(path, channels, (log.start_timestamp / MICRO, log.last_timestamp / MICRO))
