"""The recipe for `deblur-detail`, which learns from the results of the bundled solver."""
