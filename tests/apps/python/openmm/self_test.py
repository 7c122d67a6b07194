"""OpenMM's own test of an installation: the forces in a box of water, with particle mesh Ewald."""

import contextlib
import io
import re

from openmm import testInstallation

with contextlib.redirect_stdout(io.StringIO()) as stream:
    testInstallation.run_tests()
printed = stream.getvalue()
print(printed)
assert "CUDA - Successfully computed forces" in printed
assert "All differences are within tolerance" in printed
difference = float(re.search(r"Reference vs\. CUDA: (\S+)", printed)[1])
print(f"its self-test passes: the median force is within {difference:.1e} of its reference's")
