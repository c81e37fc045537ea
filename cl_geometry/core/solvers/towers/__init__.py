"""What the solvers need to know about two towers: their loss, certificate and closed forms."""
