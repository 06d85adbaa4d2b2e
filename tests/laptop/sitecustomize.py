"""On PYTHONPATH, this makes Linux treat naapoet's own code as Windows would.

Libraries are left alone, since they have other code for other systems.
"""

import builtins
import errno
import fcntl
import os
import signal
import subprocess
import sys
import sysconfig
import warnings
from contextlib import suppress
from pathlib import Path

OURS = ("poet_coupling", "training", "surrogates", "naa_offload")
STANDARD = (sysconfig.get_path("stdlib"), "<frozen", __file__)
MODULES = ("fcntl", "resource", "pwd", "grp", "termios", "pty", "mpi4py")
NAMES = {
    os: "pread pwrite fork forkpty killpg setsid setpgid getpgid getuid geteuid getloadavg sched_getaffinity "
    "sched_setaffinity fdatasync posix_fallocate statvfs fchmod chown uname sysconf mkfifo memfd_create "
    "register_at_fork wait3 wait4 O_NOFOLLOW O_DIRECTORY O_NONBLOCK O_CLOEXEC",
    signal: "SIGUSR1 SIGUSR2 SIGKILL SIGHUP SIGPIPE SIGALRM SIGCHLD SIGQUIT alarm setitimer pthread_sigmask",
    sys: "platform",
}


def is_our_call():
    frame = sys._getframe()
    while frame and (path := frame.f_code.co_filename).startswith(STANDARD) and "site-packages" not in path:
        frame = frame.f_back
    return bool(frame) and frame.f_globals.get("__name__", "").startswith(OURS)


def hide(module, names):
    hidden = {name: vars(module).pop(name) for name in names if name in vars(module)}

    def look_up(name):
        if name in hidden and not sys._getframe(1).f_globals.get("__name__", "").startswith(OURS):
            return hidden[name]
        if (module, name) == (sys, "platform"):
            return "win32"
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    module.__getattr__ = look_up


def restricted_import(name, namespace=None, *args, real=builtins.__import__, **options):
    if name.partition(".")[0] in MODULES and (namespace or {}).get("__name__", "").startswith(OURS):
        raise ModuleNotFoundError(f"No module named {name!r}")
    return real(name, namespace, *args, **options)


def open_files():
    for link in list(Path("/proc/self/fd").iterdir()):
        with suppress(OSError):
            yield link.readlink()


def audit(event, args):
    if event == "open" and isinstance(args[0], str | Path) and is_our_call():
        if str(args[0]).startswith(("/proc/", "/sys/")):
            raise FileNotFoundError(errno.ENOENT, "No such file or directory", str(args[0]))
        if (
            Path(args[0]).is_dir()
            and not args[2] & os.O_RDWR
            and sys._getframe(1).f_globals["__name__"] != "shutil"
        ):
            raise PermissionError(errno.EACCES, "A folder cannot be opened", str(args[0]))
    touched = {"os.rename": args[:2], "os.remove": args[:1]}.get(event)
    if touched and is_our_call() and {Path(path).resolve() for path in touched} & set(open_files()):
        raise PermissionError(errno.EACCES, "The file is open", str(args[0]))


def restricted_fsync(descriptor, real=os.fsync):
    if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY and is_our_call():
        raise OSError(errno.EBADF, "Bad file descriptor")
    real(descriptor)


def restricted_popen(self, *args, real=subprocess.Popen.__init__, **options):
    if (options.get("preexec_fn") or options.get("pass_fds")) and is_our_call():
        raise ValueError("preexec_fn and pass_fds are not supported on Windows")
    real(self, *args, **options)


for module, names in NAMES.items():
    hide(module, names.split())
builtins.__import__, os.fsync, subprocess.Popen.__init__ = (
    restricted_import,
    restricted_fsync,
    restricted_popen,
)
sys.addaudithook(audit)
warnings.simplefilter("ignore", EncodingWarning)
warnings.filterwarnings("error", category=EncodingWarning, module="|".join(OURS))
