"""Other programs that the benchmarks call. This needs only the standard library."""

import shlex
import subprocess

FONT = "/usr/share/fonts/truetype/dejavu/DejaVuSans-Bold.ttf"


def output(*command, cwd=None, stdin=b""):
    """A command's standard output. If it fails, the benchmark ends with its message."""
    words = list(map(str, command))
    done = subprocess.run(words, cwd=cwd, input=stdin, capture_output=True)
    if done.returncode:
        raise SystemExit(f"{shlex.join(words)}\n{done.stderr.decode(errors='replace')}")
    return done.stdout


def ffmpeg(*arguments, **options):
    return output("ffmpeg", "-nostdin", "-v", "error", "-y", *arguments, **options)


def unpack(package, work):
    """Download a Debian package into an empty folder, and return the root of its files there."""
    output("apt-get", "download", package, cwd=work)
    output("dpkg", "--extract", next(work.glob("*.deb")), work / "root")
    return work / "root"
