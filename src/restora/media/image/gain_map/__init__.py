"""HDR gain maps: a second picture that says how much brighter each part of a photo is on an HDR display."""
