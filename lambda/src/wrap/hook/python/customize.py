"""Starts Backstop's hook, then gives way to the module whose name it borrowed.

It is installed as sitecustomize, and as usercustomize in case a later wrapper puts its own sitecustomize first.
"""

import os
import sys

FOLDER = os.path.dirname(__file__)

try:
    import backstop_hook

    backstop_hook.install()
except Exception:
    pass  # The handler runs without it.

sys.path[:] = [entry for entry in sys.path if entry != FOLDER]
del sys.modules[__name__]
# If there is no other, Python ignores this ImportError, as it would have.
__import__(__name__)
