"""Who may use the files that a writer makes beside an index."""

import os
import stat
import sys
from contextlib import suppress

_ACL = "system.posix_acl_access"


def copy_access(model: str, descriptor: int, also: int = 0) -> None:
    """Give a file the owner, group, access list and mode of another, as far as this user may."""
    status = os.stat(model)
    mode = stat.S_IMODE(status.st_mode) | also
    if sys.platform == "linux":
        with suppress(OSError):  # Most files have no list, and a folder may have handed one down.
            os.removexattr(descriptor, _ACL)
        with suppress(OSError):
            os.setxattr(descriptor, _ACL, os.getxattr(model, _ACL))
    try:
        os.fchown(descriptor, -1, status.st_gid)
    except OSError:
        mode &= ~stat.S_IRWXG | mode << 3  # Another group gets no more than everyone does.
    with suppress(OSError):
        os.fchmod(descriptor, mode)
    with suppress(OSError):
        os.fchown(descriptor, status.st_uid, -1)
