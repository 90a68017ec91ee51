"""Every task through every interface, on small and large files of each kind, beside a peer."""
