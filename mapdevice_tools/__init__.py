"""What must be importable without registering the device: the command line and autoloading."""
