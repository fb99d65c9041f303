"""Cox models, and exposure-response analyses with them."""
