"""Debian's programs for Arm, unpacked into the cache and run under QEMU.

apt fetches them with a private state, so the system's own packages are left alone and root is not
needed. `python tests/support/foreign.py` fetches them all ahead of the tests.
"""

import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import platformdirs

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def mirror():
    """The one that this system has its own release from."""
    call = ["apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)"]
    sources = map(str.split, subprocess.check_output(call, text=True).splitlines())
    return next(address for release, address in sources if "-" not in release)


@dataclass(frozen=True)
class Program:
    suite: str
    architecture: str
    packages: tuple[str, ...]
    path: str

    @property
    def root(self):
        name = "-".join([self.suite, self.architecture, *self.packages])
        return platformdirs.user_cache_path("pvc-tests") / name

    def command(self, cpu):
        """The words that start it on an emulated `cpu`."""
        if not self.root.exists():
            self.unpack()
        arm64 = self.architecture == "arm64"
        libraries = (
            self.root / "usr/lib" / ("aarch64-linux-gnu" if arm64 else "arm-linux-gnueabihf")
        )
        # Installing would have linked BLAS and LAPACK into place.
        search = f"LD_LIBRARY_PATH={libraries / 'blas'}:{libraries / 'lapack'}"
        emulator = ["qemu-aarch64" if arm64 else "qemu-arm", "-cpu", cpu, "-L", self.root]
        return [*emulator, "-E", search, self.root / self.path]

    def unpack(self):
        self.root.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.root.parent) as name:
            work = Path(name)
            for folder in ("lists/partial", "archives/partial", "empty", "root/usr/lib"):
                (work / folder).mkdir(parents=True)
            (work / "root/lib").symlink_to("usr/lib")
            (work / "status").touch()
            source = f"deb [signed-by={KEYRING}] {mirror()} {self.suite} main\n"
            (work / "sources").write_text(source)
            options = {
                "APT::Architecture": self.architecture,
                "APT::Architectures": self.architecture,
                "Acquire::Languages": "none",
                "Dir::Etc::SourceList": work / "sources",
                "Dir::Etc::SourceParts": work / "empty",
                "Dir::State": work,
                "Dir::State::status": work / "status",
                "Dir::Cache": work,
            }
            apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in options.items())]
            subprocess.run([*apt, "update", "--error-on=any"], check=True)
            download = ["install", "--yes", "--download-only", "--no-install-recommends"]
            subprocess.run([*apt, *download, *self.packages], check=True)
            for package in (work / "archives").glob("*.deb"):
                files = subprocess.check_output(["dpkg-deb", "--fsys-tarfile", package])
                extract = ["tar", "-x", "--keep-directory-symlink", "-C", work / "root"]
                subprocess.run(extract, input=files, check=True)
            if not self.root.exists():  # unless another test process was faster
                (work / "root").rename(self.root)


MICROPYTHON = Program("trixie", "armhf", ("micropython",), "usr/bin/micropython")
# What Raspberry Pi OS 12 has, in its 64-bit and 32-bit editions.
PYTHON_64 = Program("bookworm", "arm64", ("python3-numpy", "python3-pil"), "usr/bin/python3")
PYTHON_32 = Program("bookworm", "armhf", ("python3-numpy", "python3-pil"), "usr/bin/python3")
AVAILABLE = all(map(shutil.which, ["apt-get", "qemu-arm", "qemu-aarch64"]))

if __name__ == "__main__":
    for program in (MICROPYTHON, PYTHON_64, PYTHON_32):
        if not program.root.exists():
            program.unpack()
        print(program.root, file=sys.stderr)
