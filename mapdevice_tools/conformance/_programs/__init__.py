"""`mapdevice needs` and `mapdevice compare`, which watch each op of a user's own program."""
