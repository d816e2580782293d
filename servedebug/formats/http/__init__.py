"""HTTP's bodies, and exchanges as people save them."""
