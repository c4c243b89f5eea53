"""Under WSL, the Windows drive fills while df shows room."""

import pytest

from helpers import MIB, as_json, configure, hygiene, mount, thresholds, write
from hygiene_tui.system.volumes import parse_mounts


@pytest.mark.parametrize(
    ("line", "is_drive"),
    [
        (r"/ /mnt/c rw - 9p C:\134 rw,aname=drvfs;path=C:\;uid=1000;symlinkroot=/mnt/,trans=fd", True),
        (r"/ /c rw - 9p drvfs rw,dirsync,aname=drvfs;path=C:\;uid=0,mmap", True),
        (r"/ /mnt/c rw - drvfs C:\134 rw,uid=1000,case=off", True),
        (r"/ /mnt/c rw - virtiofs drvfsC0 rw", True),
        (r"/ /mnt/g rw - 9p G:\134 rw,aname=drvfs;path=G:\;uid=1000", False),
        (r"/ /Docker/host rw - 9p C:\134Program\040Files rw,aname=drvfs;path=C:\Program Files;uid=0", False),
        (r"/Users/dev /work rw - 9p C:\134 rw,aname=drvfs;path=C:\;uid=0", False),
        (r"/ /mnt/c rw - ext4 /dev/sdc rw", False),
    ],
)
def test_the_windows_drive_is_known_by_its_mount(line, is_drive):
    assert [mount.is_windows_drive for mount in parse_mounts(f"70 60 0:50 {line}\n")] == [is_drive]


@pytest.mark.mounts
def test_a_full_windows_drive_raises_the_alert_and_names_its_cause(tmp_path):
    drive = mount("-t", "tmpfs", "-o", "size=20m", "C:\\", tmp_path / "c")
    dump = write(drive / "Users/dev/AppData/Local/Temp/wsl-crashes/wsl-crash-1-node.dmp", 15 * MIB)
    disk = write(drive / "Users/dev/AppData/Local/wsl/{1}/ext4.vhdx", 4 * MIB)
    configure(thresholds("5MB", "2MB") + "[alert]\ndesktop = false\n")
    worst = as_json("status")["volumes"][0]
    assert (worst["mount"], worst["level"]) == (str(drive), "critical")
    done = hygiene("alert")
    assert done.returncode == 1
    assert all(text in done.stdout for text in (str(dump), str(disk), "Windows' drive C:")), done.stdout
