"""Whether a path is on a network file system. Only Linux is asked."""

import re
from pathlib import Path

MOUNTS = Path("/proc/self/mounts")
_NETWORKED = re.compile(
    r"nfs4?|cifs|smb(3|fs)|afs|ceph|lustre|gpfs|beegfs|panfs|wekafs|glusterfs|davfs"
    r"|fuse\.(sshfs|glusterfs|ceph-fuse|s3fs|gcsfuse|rclone|juicefs|goofys)"
)


def network_file_system(path: Path) -> str | None:
    """The file system's type, if it is one."""
    try:
        lines = MOUNTS.read_text(errors="replace").splitlines()
    except OSError:
        return None
    kinds = {}
    for line in lines:
        _, where, kind, *_ = line.split(" ")
        kinds[Path(re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), where))] = kind
    kind = next((kinds[place] for place in (path, *path.parents) if place in kinds), "")
    return kind if _NETWORKED.fullmatch(kind) else None
