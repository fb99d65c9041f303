"""The results of exposure-response analyses, and of studies of them."""
