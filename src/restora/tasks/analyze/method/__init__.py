"""Quick measures of blur and shake, and the scores that they give."""
