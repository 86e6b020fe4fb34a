"""What goes into a build: the locks, the SDKs and the sources."""
