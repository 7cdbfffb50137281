"""What a call of a compiled program needs: its arrays, and the checks that choose a variant."""
