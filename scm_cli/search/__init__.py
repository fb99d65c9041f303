"""Search strategies: pure logic that asks for the fits of sets of relations."""
