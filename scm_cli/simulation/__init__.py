"""Virtual patients, and trials simulated on them."""
