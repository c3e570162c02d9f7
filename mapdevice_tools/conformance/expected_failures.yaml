# The cases that mapdev is known to fail, each with its reason. See docs/conformance.md.
version: 1
failures: []
