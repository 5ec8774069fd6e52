"""A stand-in for NVIDIA's driver, which describes cards and runs no kernel."""

import re
import subprocess
from pathlib import Path


def build_fake_driver(folder, package, card, cuda, cards=1, busy_card=-1):
    """Writes libcuda.so.1 for the module in `package`. `card` is a name and an architecture, and `cuda` like 12040."""
    wanted = set(re.findall(rb"cu[A-Z]\w+(?=\0)", (package / "lib/libcamshaft_cuda.so").read_bytes()))
    if cuda < 12080:
        wanted.remove(b"cuEventElapsedTime_v2")
    others = b"\n".join(b"__attribute__((weak)) int %s() { return 0; }" % name for name in wanted)
    (folder / "others.c").write_bytes(others)
    facts = [f'-DCARD="{card[0]}"', f"-DARCHITECTURE={card[1]}", f"-DCUDA={cuda}"]
    facts += [f"-DCARDS={cards}", f"-DBUSY_CARD={busy_card}"]
    command = ["cc", "-shared", "-fPIC", *facts, Path(__file__).with_suffix(".c"), "others.c", "-o", "libcuda.so.1"]
    subprocess.run(command, cwd=folder, check=True)
