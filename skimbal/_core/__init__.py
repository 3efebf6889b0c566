"""What every part of skimbal builds on. It imports no other part."""
