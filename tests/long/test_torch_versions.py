"""The flags of the built-in `torch`, for every version from 2.4 on. `.ci/long packages` runs this."""

import html
import io
import re
import zipfile
from urllib.parse import urljoin
from urllib.request import Request, urlopen

import pytest
import real_sources
from torch_oracle import check_against_cpp_extension

VERSIONS = ("2.4.1", "2.5.1", "2.6.0", "2.7.1", "2.8.0", "2.9.1", "2.10.0", "2.11.0", "2.12.1", "2.13.0", "2.14.1")
VERSIONS += ("2.15.0", "2.16.0")


class Remote(io.RawIOBase):
    """A file on a server, read in parts: a wheel has half a gigabyte, and three small files of it are needed."""

    def __init__(self, url):
        self.url, self.at = url, 0
        self.size = int(self._get(0, 0).headers["Content-Range"].partition("/")[2])

    def _get(self, first, last):
        return urlopen(Request(self.url, headers={"Range": f"bytes={first}-{last}"}))

    def seekable(self):
        return True

    def seek(self, offset, whence=0):
        self.at = offset + (0, self.at, self.size)[whence]
        return self.at

    def read(self, size=-1):
        start, self.at = self.at, self.size if size < 0 else min(self.at + size, self.size)
        return self._get(start, self.at - 1).read() if self.at > start else b""


@pytest.mark.parametrize("version", VERSIONS)
def test_the_flags_are_those_of_its_cpp_extension(tmp_path, version):
    index = f"{real_sources.package_index().rstrip('/')}/torch/"
    name = rf'href="([^"#]*torch-{version}-(\d+-)?cp311-cp311-manylinux[^"#]*x86_64\.whl)'
    wheel = zipfile.ZipFile(Remote(urljoin(index, html.unescape(re.search(name, urlopen(index).read().decode())[1]))))
    for path in ("version.py", "utils/cpp_extension.py", "share/cmake/Torch/TorchConfig.cmake"):
        wheel.extract(f"torch/{path}", tmp_path)
    check_against_cpp_extension(tmp_path / "torch")
