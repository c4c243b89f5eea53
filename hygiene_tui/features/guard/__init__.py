"""Keep a disk from filling: reservations, the guard and the brake. All of it is opt-in."""
