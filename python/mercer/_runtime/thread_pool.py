"""Mercer's threads as a pool that threadpoolctl can limit. Importing this registers it."""

from __future__ import annotations

from contextlib import suppress

import threadpoolctl

from mercer._runtime import extension


class _Controller(threadpoolctl.LibController):
    user_api = internal_api = "mercer"
    filename_prefixes = ("_core.",)
    # Other packages have extensions called `_core`.
    check_symbols = ("mercer_run_compiled",)

    def get_num_threads(self) -> int:
        return extension.get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        # A limit is meant for all libraries, so one that we refuse must not raise.
        with suppress(ValueError):
            extension.set_num_threads(num_threads)

    def get_version(self) -> None:
        return None


threadpoolctl.register(_Controller)
