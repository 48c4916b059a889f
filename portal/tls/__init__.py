"""The portal's own certificate authority, and HTTPS for `roost up`."""
