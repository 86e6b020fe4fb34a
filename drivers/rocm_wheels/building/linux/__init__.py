"""Where steps run on Linux: in the locked build environment, under bubblewrap."""
