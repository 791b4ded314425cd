"""Usage: pack.py ZIP PATH FILE. Writes a zip that holds the program FILE as PATH.

Zopfli is slow, but its zips are smaller than any that zlib makes, and Lambda reads them all the same.
"""

import stat
import sys
import zipfile
from pathlib import Path

import zopfli

archive, path, program = sys.argv[1:]
# With a fixed date, the same program gives the same zip, so nothing redeploys.
entry = zipfile.ZipInfo(path, date_time=(2020, 1, 1, 0, 0, 0))
entry.external_attr = (stat.S_IFREG | 0o755) << 16
entry.compress_type = zipfile.ZIP_DEFLATED
with zopfli.ZipFile(archive, "w", iterations=1) as packed:
    packed.writestr(entry, Path(program).read_bytes())
