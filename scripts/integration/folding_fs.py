"""A FUSE file system that ignores letter case and Unicode form but preserves them, as APFS does.

    folding_fs.py BACKING MOUNT_POINT

Few Linux kernels are built with casefolding, so tests cannot count on ext4 or tmpfs for this.
As on those, a rename between two spellings of one name succeeds and does nothing.
"""

import os
import sys
import unicodedata
from typing import Any

import mfusepy  # type: ignore[import-not-found, import-untyped, unused-ignore]


def folded(name: str) -> str:
    return unicodedata.normalize("NFD", name.casefold())


class Folding:
    use_ns = True

    def __init__(self, backing: str) -> None:
        self.backing = backing

    def real(self, path: str) -> str:
        real = self.backing
        for name in filter(None, path.split("/")):
            listed = os.listdir(real) if os.path.isdir(real) else []
            matches = [other for other in listed if folded(other) == folded(name)]
            real = os.path.join(real, matches[0] if matches else name)
        return real

    def getattr(self, path: str, fh: int | None = None) -> dict[str, Any]:
        stat = os.lstat(self.real(path))
        plain = ("st_mode", "st_ino", "st_nlink", "st_uid", "st_gid", "st_size")
        times = ("st_atime", "st_mtime", "st_ctime")
        fields = {field: getattr(stat, field) for field in plain}
        return fields | {field: getattr(stat, field + "_ns") for field in times}

    def readdir(self, path: str, fh: int) -> list[tuple[str, dict[str, Any], int]]:
        names = os.listdir(self.real(path))
        return [(name, self.getattr(f"{path}/{name}"), 0) for name in names]

    def mkdir(self, path: str, mode: int) -> None:
        os.mkdir(self.real(path), mode)

    def rmdir(self, path: str) -> None:
        os.rmdir(self.real(path))

    def unlink(self, path: str) -> None:
        os.unlink(self.real(path))

    def rename(self, old: str, new: str) -> None:
        os.rename(self.real(old), self.real(new))

    def chmod(self, path: str, mode: int) -> None:
        os.chmod(self.real(path), mode)

    def truncate(self, path: str, length: int, fh: int | None = None) -> None:
        os.truncate(self.real(path), length)

    def create(self, path: str, mode: int, flags: int) -> int:
        return os.open(self.real(path), flags, mode)

    def open(self, path: str, flags: int) -> int:
        return os.open(self.real(path), flags)

    def read(self, path: str, size: int, offset: int, fh: int) -> bytes:
        return os.pread(fh, size, offset)

    def write(self, path: str, data: bytes, offset: int, fh: int) -> int:
        return os.pwrite(fh, data, offset)

    def release(self, path: str, fh: int) -> None:
        os.close(fh)


if __name__ == "__main__":
    # This returns once the file system is mounted. Caching is off, because the kernel would cache
    # each spelling of a name separately.
    mfusepy.FUSE(
        Folding(os.path.abspath(sys.argv[1])),
        sys.argv[2],
        nothreads=True,
        use_ino=True,
        entry_timeout=0,
        attr_timeout=0,
    )
