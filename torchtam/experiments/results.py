"""From the files of a sweep's jobs to one table."""

import json
from pathlib import Path
from typing import Any

from torchtam.experiments.records import Record, read_records
from torchtam.report.sweep_table import Row, Sweep


def collect(folder: Path) -> Sweep:
    records = read_records(folder)
    if not records:
        raise ValueError(f"{folder} holds no results; give the hydra.sweep.dir of a `torchtam run`")
    current = _of_latest_sources(records)
    rows = [row for record in current for row in _rows(record)]
    environments = {json.dumps(record.environment): record.environment for record in current}
    return Sweep(rows, list(environments.values()), outdated=len(records) - len(current))


def _of_latest_sources(records: list[Record]) -> list[Record]:
    """Without the jobs of a plug-in that has since been edited and run again."""
    latest: dict[tuple[str, ...], str] = {}
    for record in sorted(records, key=lambda record: record.launch):
        latest |= record.sources
    return [record for record in records if record.sources.items() <= latest.items()]


def _rows(record: Record) -> list[Row]:
    settings = {key: _cell(value) for key, value in record.settings.items()}
    job, requested = record.key, settings.pop("device")
    rows = [
        Row(job, settings, number, replication["results"], replication.get("device", requested))
        for number, replication in enumerate(record.replications)
    ]
    if record.error:
        rows.append(Row(job, settings, len(rows), {}, requested, record.error))
    return rows


def _cell(setting: Any) -> Any:
    return json.dumps(setting, ensure_ascii=False) if isinstance(setting, list | dict) else setting
