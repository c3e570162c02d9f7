"""`mapdevice new-backend`, and the backend that the book builds. Nothing here is public."""
