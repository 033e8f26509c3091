"""Model checking of a controller in closed loop with a plant."""
