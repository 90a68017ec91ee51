"""Running several repairs as one job."""
