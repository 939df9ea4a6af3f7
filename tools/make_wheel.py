"""Makes a wheel that carries its libraries, and their licences.

    python tools/make_wheel.py FOLDER [WHEEL]

WHEEL is a plain wheel that pip has built already; without it, the checkout is built. It needs auditwheel and
patchelf, and Debian or Ubuntu, whose packages hold the licences."""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from auditwheel.wheeltools import InWheelCtx

ROOT = Path(__file__).resolve().parents[1]

# The terms under which each library may be carried. One that is not listed stops the build, so that nothing
# under the GPL comes in unseen. A package's other files, such as its tools, may have other terms.
TERMS = {
    "MIT": "jansson brotlicommon brotlidec nghttp2 ffi lbfgs",
    "BSD": "pcre2-8 xxhash isal zip ssh2 zstd p11-kit sasl2 protobuf-c",
    "other permissive": "utf8proc hpdf curl psl jpeg png16 bz2 lzma ldap lber com_err "
    "gssapi_krb5 krb5 krb5support k5crypto",
    "Apache-2.0": "ssl crypto",
    "public domain": "sqlite3",
    "LGPL-2.1-or-later": "csv gnutls tasn1 keyutils rtmp",
    "LGPL-3.0-or-later": "gmp nettle hogweed idn2 unistring",
}
NOTICE = """\
These libraries are carried in unflip.libs, renamed and otherwise unchanged. Each is a shared library,
which you may replace. A package's file speaks of its tools too, which are not here and may have other terms.
`apt-get source PACKAGE=VERSION` fetches a library's source on {system}.

"""


def output(*command: object) -> str:
    # patchelf lies beside this Python, whose environment may not be active.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    words = [str(word) for word in command]
    return subprocess.check_output(words, text=True, env=os.environ | {"PATH": path})


def first_name(file: str) -> str:
    """Without the hash that auditwheel adds."""
    return re.sub(r"-[0-9a-f]{8}(?=\.)", "", file)


def stem(file: str) -> str:
    """libldap-2.5.so.0.1 is ldap."""
    return re.sub(r"^lib|(-2(\.\d)+)?\.so.*", "", first_name(file))


def add_licences(carried: list[str], folder: Path) -> None:
    terms = {name: terms for terms, names in TERMS.items() for name in names.split()}
    if unknown := sorted(set(map(stem, carried)) - terms.keys()):
        sys.exit(
            f"tools/make_wheel.py: read the licences of these libraries, and list them: {', '.join(unknown)}"
        )
    folder.mkdir(parents=True)
    lines = []
    found = output("dpkg-query", "-S", *(f"*/{first_name(file)}" for file in carried)).splitlines()
    packages = {os.path.basename(line): line.split(":")[0] for line in found}
    versions = output("dpkg-query", "-W", "-f", "${Package} ${source:Package}=${source:Version}\n")
    sources = dict(line.split() for line in versions.splitlines())
    for file in carried:
        package = packages[first_name(file)]
        notice = Path(shutil.copyfile(f"/usr/share/doc/{package}/copyright", folder / package))
        for name in re.findall(r"/usr/share/common-licenses/([\w.-]*\w)", notice.read_text("utf-8")):
            if os.path.exists(text := f"/usr/share/common-licenses/{name}"):
                shutil.copyfile(text, folder / name)
        lines.append(f"{file}: {terms[stem(file)]}; {sources[package]}; see the file {package}\n")
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    (folder / "README").write_text(NOTICE.format(system=system) + "".join(lines))


def main(folder: Path, plain: Path | None = None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if not plain:
            output(sys.executable, "-m", "build", "--wheel", "--outdir", f"{scratch}/plain", ROOT)
            (plain,) = Path(scratch, "plain").iterdir()
        output(sys.executable, "-m", "auditwheel", "repair", "-z", 0, "-w", f"{scratch}/repaired", plain)
        (repaired,) = Path(scratch, "repaired").iterdir()
        folder.mkdir(parents=True, exist_ok=True)
        with InWheelCtx(repaired) as wheel:
            carried = sorted(file.name for file in (wheel.path / "unflip.libs").iterdir())
            add_licences(carried, next(wheel.path.glob("*.dist-info")) / "licenses" / "libraries")
            wheel.out_wheel = folder / repaired.name
    print(folder / repaired.name)


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 3:
        sys.exit(__doc__)
    main(*(Path(word).absolute() for word in sys.argv[1:]))
