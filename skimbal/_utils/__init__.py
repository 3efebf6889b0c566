"""What every part of skimbal builds on."""
