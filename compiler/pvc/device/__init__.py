"""Toolchains and emulators: generated C, run on this computer or on an emulated chip."""
