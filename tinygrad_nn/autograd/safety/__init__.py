"""What keeps a gradient from being lost or spoilt without a word."""
