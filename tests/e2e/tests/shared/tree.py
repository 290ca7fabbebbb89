"""Makes, spoils and describes a tree of odd files in the working directory: tree.py make SEED | spoil SEED | describe."""

import os
import random
import stat
import struct
import sys

NAMES = [b"B\xfccher", b"B\xfdcher", b"-rf", b"a b", b"new\nline", b"*", b"\\", b"re:x", b"{now}", "é".encode(), b"n" * 250]
ACCESS, DEFAULT = "system.posix_acl_access", "system.posix_acl_default"


def acl(user):
    entries = [(1, 7, -1), (2, 5, user), (4, 5, -1), (16, 5, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def walk(directory=b"."):
    for name in sorted(set(os.listdir(directory)) - {b"lost+found"}):
        path = os.path.join(directory, name)
        yield path
        if stat.S_ISDIR(os.lstat(path).st_mode):
            yield from walk(path)


def make():
    directories, files = [b".", b"./.kubectl-borg"], []
    os.mkdir(directories[1], 0o750)
    # With two large files that have no other name, a restore into an empty PVC uses two processes.
    for name, mebibytes in [(b"one\xfc", 129), (b"two\xfc", 129), (b"linked\xfc", 5)]:
        with open(name, "wb") as file:
            file.seek(mebibytes << 20)
            file.write(name)
    os.link(b"linked\xfc", b"linked\xfd")
    for number in range(1000):
        name = random.choice(NAMES) + (b"%d" % number if number > 100 else b"")
        path, kind = os.path.join(random.choice(directories), name), random.randrange(100)
        if os.path.lexists(path) or len(path) > 2000:
            continue
        if kind < 2:
            os.mkdir(path)
            directories.append(path)
        elif kind < 5:
            os.symlink(random.choice(NAMES), path)
        elif kind < 8 and files:
            os.link(random.choice(files), path)
        elif kind < 9:
            os.mkfifo(path)
        else:
            with open(path, "wb") as file:
                file.write(random.randbytes(random.randrange(20)))
            files.append(path)
    for path in random.sample(list(walk()), 300):
        os.lchown(path, random.choice([0, 33, 999]), random.choice([0, 33]))
        if os.path.islink(path) or not (os.path.isfile(path) or os.path.isdir(path)):
            continue
        os.chmod(path, random.choice([0, 0o400, 0o555, 0o640, 0o1777, 0o2750, 0o4755]))
        if random.random() < 0.2:
            os.setxattr(path, random.choice([ACCESS, DEFAULT] if os.path.isdir(path) else [ACCESS]), acl(7))
        if random.random() < 0.2:
            os.setxattr(path, "user.note", random.randbytes(9))


def spoil():
    for path in reversed(list(walk())):
        if os.path.isdir(path) and not os.path.islink(path):
            os.setxattr(path, DEFAULT, acl(8))
            os.setxattr(path, "user.newer", b"x")
        elif random.random() < 0.05:
            os.unlink(path)
            random.choice([os.mkdir, os.mknod, lambda link: os.symlink("/tmp", link), lambda _: None])(path)
    os.setxattr(".", DEFAULT, acl(9))


def describe():
    first_names = {}
    for path in walk():
        found = os.lstat(path)
        facts = [path, oct(found.st_mode), found.st_uid, found.st_gid, found.st_mtime_ns]
        facts.append(first_names.setdefault(found.st_ino, path))
        if stat.S_ISLNK(found.st_mode):
            facts.append(os.readlink(path))
        else:
            names = [name for name in os.listxattr(path) if name.startswith(("user.", "system.posix"))]
            facts.append({name: os.getxattr(path, name) for name in sorted(names)})
        if stat.S_ISREG(found.st_mode):
            with open(path, "rb") as file:
                file.seek(max(0, found.st_size - 20))
                facts += [found.st_size, file.read().hex(), found.st_blocks * 512 < 20 << 20]
        print(ascii(facts).replace("n" * 250, "n..."))


random.seed(sys.argv[-1])
{"make": make, "spoil": spoil, "describe": describe}[sys.argv[1]]()
