"""Saved runs whose rollouts are long enough to be packed."""

import json
from pathlib import Path


def agent_row(name, reward=1.0, turns=3, said="ok", **more):
    completion = []
    for turn in range(turns):
        call = {"id": f"c{turn}", "type": "function", "function": {"name": "sh", "arguments": f'{{"n": {turn}}}'}}
        completion += [
            {"role": "assistant", "content": f"{name} é {turn}", "reasoning_content": "hm", "tool_calls": [call]},
            {"role": "tool", "content": said if turn == 1 else "", "tool_call_id": f"c{turn}", "name": "sh"},
        ]
    prompt = [{"role": "system", "content": "Be good."}, {"role": "user", "content": name}]
    return {"prompt": prompt, "completion": completion, "reward": reward, **more}


def save_run(folder, rows, **metadata):
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "results.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    Path(folder, "metadata.json").write_text(json.dumps({"env": "shell", "model": "m", **metadata}))
    return folder


def anywhere_on_disk(secret, pattern="*.db*"):
    """In a SQLite ledger's files, its blobs or its projection's tables."""
    import sqlite3
    from contextlib import closing

    import pyarrow.parquet as pq
    import zstandard

    found = []
    for path in Path().glob(pattern):
        for file in path.rglob("*.parquet") if path.is_dir() else ():
            found.append(str(pq.read_table(file).to_pylist()).encode())
        found += [path.read_bytes()] if path.is_file() else []
        if path.suffix == ".db":
            with closing(sqlite3.connect(path)) as connection:
                frames = connection.execute("SELECT data FROM blobs WHERE within IS NULL AND length(data) > 0")
                found += [zstandard.decompress(frame) for (frame,) in frames]
    return any(secret.encode() in data for data in found)
