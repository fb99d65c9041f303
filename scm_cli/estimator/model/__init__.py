"""From a control stream and its data to expression graphs."""
