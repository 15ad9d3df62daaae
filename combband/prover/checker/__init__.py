"""Automatic checking of one claim. This package is untrusted: the kernel checks each verdict."""
